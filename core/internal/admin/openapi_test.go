package admin

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
)

type schema struct {
	Ref                         string `json:"$ref"`
	Type                        string
	Properties                  map[string]*schema
	Required                    []string
	Items, AdditionalProperties *schema
	OneOf                       []*schema
}

type content struct {
	Content map[string]struct{ Schema *schema }
}

type description struct {
	Paths map[string]map[string]struct {
		RequestBody content
		Responses   map[string]content
	}
	Components struct{ Schemas map[string]*schema }
}

func served(t *testing.T) description {
	return decode[description](t, ask(serve(nil), "GET /openapi.json"))
}

func TestOpenAPIHasJustTheServersRoutes(t *testing.T) {
	var described, real []string
	for route, operations := range served(t).Paths {
		for method := range operations {
			described = append(described, strings.ToUpper(method)+" "+route)
		}
	}
	for route, methods := range newAPI(Options{}).routes() {
		for method := range methods {
			real = append(real, method+" "+route)
		}
	}
	if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(real))) {
		t.Errorf("it describes\n%q, and the server has\n%q", described, real)
	}
}

func TestOpenAPIHasTheShapesThatTheServerSends(t *testing.T) {
	d := served(t)
	for route, value := range map[string]any{
		"get /stores": []adminapi.Store{}, "get /stores/{name}/messages": adminapi.Page{}, "post /stores/{name}/move": adminapi.Progress{},
		"get /processors": []adminapi.Processor{}, "post /artifacts": adminapi.Deployment{}, "post /reload": adminapi.Reload{}, "get /plugins": []adminapi.Plugin{},
		"get /flows": adminapi.Flows{}, "get /history": adminapi.History{}, "post /sessions": adminapi.Session{},
		"get /track": adminapi.Tracking{}, "get /stores/{name}/failures": []adminapi.FailureGroup{}, "get /stores/{name}/sets/{set}": adminapi.Progress{},
		"get /stores/{name}/messages/{id}/original": adminapi.Message{},
	} {
		method, route, _ := strings.Cut(route, " ")
		d.check(t, route, d.Paths[route][method].Responses["200"].Content["application/json"].Schema, reflect.TypeOf(value))
	}
	d.check(t, "a request", d.Paths["/stores/{name}/replay"]["post"].RequestBody.Content["application/json"].Schema, reflect.TypeFor[adminapi.Selection]())
	d.check(t, "an error", d.Components.Schemas["Error"], reflect.TypeFor[adminapi.Error]())
}

func (d description) check(t *testing.T, at string, s *schema, of reflect.Type) {
	t.Helper()
	if s != nil && s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	want := "string"
	switch kind := of.Kind(); {
	case s == nil:
		t.Errorf("%s is not described", at)
		return
	case kind == reflect.Pointer && len(s.OneOf) == 2:
		d.check(t, at, s.OneOf[0], of.Elem())
		return
	case kind == reflect.String, of == reflect.TypeFor[time.Time](), of == reflect.TypeFor[[]byte]():
	case kind == reflect.Slice:
		want = "array"
		d.check(t, at, s.Items, of.Elem())
	case kind == reflect.Map:
		want = "object"
		d.check(t, at, s.AdditionalProperties, of.Elem())
	case kind == reflect.Struct:
		want = "object"
		left := maps.Clone(s.Properties)
		for _, field := range reflect.VisibleFields(of) {
			if name, _, optional := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				d.check(t, at+"."+name, left[name], field.Type)
				if delete(left, name); optional == slices.Contains(s.Required, name) {
					t.Errorf("%s.%s is wrongly required, or not", at, name)
				}
			}
		}
		if len(left) > 0 {
			names, _ := json.Marshal(slices.Collect(maps.Keys(left)))
			t.Errorf("%s has no %s", at, names)
		}
	default:
		want = map[reflect.Kind]string{reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer", reflect.Float64: "number"}[kind]
	}
	if s.Type != want {
		t.Errorf("%s is described as %q, and is %s", at, s.Type, of)
	}
}
