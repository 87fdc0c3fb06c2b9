package admin

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/near"
)

// This file has WSO2 Micro Integrator's management routes, in its words and shapes.

type object = map[string]any

var (
	storeTypes     = map[string]string{"memory": "in-memory-message-store", "jms": "jms-message-store", "rabbitmq": "rabbitmq-message-store"}
	processorTypes = map[string]string{
		"forwarding": "Scheduled-message-forwarding-processor", "sampling": "Sampling-processor",
		"failover": "Failover-scheduled-message-forwarding-processor",
	}
)

func (a *api) managementRoutes() map[string]methods {
	return map[string]methods{
		"/logout":             {http.MethodGet: management(a.logout)},
		"/message-stores":     {http.MethodGet: management(a.manageStores)},
		"/message-processors": {http.MethodGet: management(a.manageProcessors), http.MethodPost: management(a.manageState(false))},
		"/inbound-endpoints":  {http.MethodGet: management(a.manageInbounds), http.MethodPost: management(a.manageState(true))},
	}
}

// management gives a route's errors WSO2's shape.
func management(serve route) route {
	return func(r *http.Request) (any, error) {
		value, err := serve(r)
		if refused, ok := errors.AsType[*refusal](err); ok {
			return direct(func(w http.ResponseWriter) {
				answer(w, refused.status, object{"Error": credential.Mask(refused.message)})
			}), nil
		}
		return value, err
	}
}

// login sends no challenge, so that no browser asks for the token and then keeps sending it.
func (a *api) login(r *http.Request) (any, error) {
	if user, password, _ := r.BasicAuth(); !a.isAdminToken(password) || user != "admin" {
		return nil, refuse(http.StatusUnauthorized, "log in as admin, with the admin token as the password")
	}
	return object{"AccessToken": a.sessions.startManagement().Token}, nil
}

func (a *api) logout(r *http.Request) (any, error) {
	return object{"Message": "Logout successful"}, a.sessions.end(bearer(r))
}

// listOrShow answers with the one item that a query parameter names, or else with a list.
func listOrShow[T any](r *http.Request, param, kind string, items []T, nameOf func(T) string, brief, full func(T) object) (any, error) {
	if name := r.URL.Query().Get(param); name != "" {
		r.SetPathValue("name", name)
		item, err := named(r, kind, items, nameOf)
		if err != nil {
			return nil, err
		}
		return full(item), nil
	}
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	list := []object{}
	for _, item := range items {
		if strings.Contains(strings.ToLower(nameOf(item)), strings.ToLower(r.URL.Query().Get("searchKey"))) {
			list = append(list, brief(item))
		}
	}
	return object{"count": len(list), "list": list}, nil
}

func (a *api) manageStores(r *http.Request) (any, error) {
	size := func(s Store) int64 {
		if depth := s.describe(a.counts.fresh(r.Context(), s)).Depth; depth != nil {
			return *depth
		}
		return -1
	}
	// This API lists artifacts, and has no way to mark a store that is none.
	configured := slices.DeleteFunc(slices.Clone(a.Stores()), func(s Store) bool { return s.Unconfigured })
	return listOrShow(r, "name", "message store", configured, func(s Store) string { return s.Name },
		func(s Store) object {
			return object{"name": s.Name, "type": cmp.Or(storeTypes[s.Description.Name], "custom-message-store"), "size": size(s)}
		},
		func(s Store) object {
			return object{
				"name": s.Name, "container": "", "file": a.fileOf("messageStore", s.Name), "properties": s.maskedParams(), "size": size(s),
				"configuration": configuration("messageStore", s.maskedParams(), "name", s.Name, "class", s.Description.Name),
			}
		})
}

func (a *api) processors(inbound bool) []Processor {
	return slices.DeleteFunc(a.Processors(), func(p Processor) bool { return p.Inbound != inbound })
}

func (p Processor) managed() object {
	out := object{"name": p.Name, "status": "inactive", "type": cmp.Or(processorTypes[p.Class], "Custom-message-processor")}
	if p.Loop.Status().State == delivery.Active {
		out["status"] = "active"
	}
	if p.Inbound {
		delete(out, "type")
		out["protocol"] = p.Description.Name
	}
	return out
}

func (p Processor) maskedParams() map[string]string {
	return Store{Description: p.Description, Params: p.Params}.maskedParams()
}

func processorName(p Processor) string { return p.Name }

func (a *api) manageProcessors(r *http.Request) (any, error) {
	return listOrShow(r, "name", "message processor", a.processors(false), processorName, Processor.managed, func(p Processor) object {
		out := p.managed()
		maps.Copy(out, object{
			"artifactContainer": "", "fileName": a.fileOf("messageProcessor", p.Name), "parameters": p.maskedParams(), "messageStore": p.Store,
			"configuration": configuration("messageProcessor", p.maskedParams(), "name", p.Name, "class", p.Class, "messageStore", p.Store),
		})
		return out
	})
}

func (a *api) manageInbounds(r *http.Request) (any, error) {
	return listOrShow(r, "inboundEndpointName", "inbound endpoint", a.processors(true), processorName, Processor.managed, func(p Processor) object {
		out, params, list := p.managed(), p.maskedParams(), []object{}
		for _, name := range slices.Sorted(maps.Keys(params)) {
			list = append(list, object{"name": name, "value": params[name]})
		}
		out["parameters"], out["configuration"] = list, configuration("inboundEndpoint", params, "name", p.Name, "protocol", p.Description.Name)
		return out
	})
}

func (a *api) manageState(inbound bool) route {
	return func(r *http.Request) (any, error) {
		body, err := readBody(r)
		if err != nil {
			return nil, err
		}
		var asked struct{ Name, Status string }
		if json.Unmarshal(body, &asked) != nil || asked.Name == "" || asked.Status == "" {
			return nil, refuse(http.StatusBadRequest, `write {"name": "NAME", "status": "active"}, or "inactive"`)
		}
		verb, apply := "activate", activate
		if strings.EqualFold(asked.Status, "inactive") {
			verb, apply = "deactivate", deactivate
		} else if !strings.EqualFold(asked.Status, "active") {
			return nil, refuse(http.StatusBadRequest, "%q is no status%s", asked.Status, near.Hint(asked.Status, []string{"active", "inactive"}))
		}
		r.SetPathValue("name", asked.Name)
		if _, err := named(r, map[bool]string{false: "message processor", true: "inbound endpoint"}[inbound], a.processors(inbound), processorName); err != nil {
			return nil, err
		}
		if _, err := a.change(verb, apply)(r); err != nil {
			return nil, err
		}
		return object{"Message": asked.Name + " : is " + verb + "d"}, nil
	}
}

func (a *api) fileOf(kind, name string) string {
	for _, artifact := range a.Artifacts() {
		if artifact.Kind == kind && artifact.Name == name {
			return artifact.File
		}
	}
	return ""
}

// configuration writes an artifact as it runs. Its source would show passwords.
func configuration(element string, params map[string]string, attributes ...string) string {
	type parameter struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	}
	var artifact struct {
		XMLName    xml.Name
		Attributes []xml.Attr  `xml:",any,attr"`
		Parameters []parameter `xml:"parameter"`
	}
	artifact.XMLName = xml.Name{Space: "http://ws.apache.org/ns/synapse", Local: element}
	for pair := range slices.Chunk(attributes, 2) {
		artifact.Attributes = append(artifact.Attributes, xml.Attr{Name: xml.Name{Local: pair[0]}, Value: pair[1]})
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		artifact.Parameters = append(artifact.Parameters, parameter{name, params[name]})
	}
	text, _ := xml.Marshal(artifact) // it holds only strings
	return string(text)
}
