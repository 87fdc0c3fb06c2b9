package sdk

import "strings"

// View returns the record as a processor sees it.
func (r *Record) View() View { return recordView{r} }

type recordView struct{ r *Record }

func (v recordView) ID() string            { return v.r.ID }
func (v recordView) Method() string        { return v.r.Method }
func (v recordView) To() string            { return v.r.To }
func (v recordView) Body() ([]byte, error) { return v.r.Body, nil }

func (v recordView) Header(name string) string {
	for _, h := range v.r.Headers {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

func (v recordView) HeaderNames() []string {
	var names []string
	seen := map[string]bool{}
	for _, h := range v.r.Headers {
		if key := strings.ToLower(h.Name); !seen[key] {
			seen[key] = true
			names = append(names, h.Name)
		}
	}
	return names
}

func (v recordView) Property(name string) string {
	for _, p := range v.r.Properties {
		if p.Scope == "" && p.Name == name {
			return p.Value
		}
	}
	return ""
}
