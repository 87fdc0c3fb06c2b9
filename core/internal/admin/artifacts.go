package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/near"
)

// kinds gives the element's name for each way to write a kind.
var kinds = map[string]string{
	"proxy": "proxy", "api": "api", "sequence": "sequence", "endpoint": "endpoint", "template": "template", "task": "task", "resource": "resource",
	"store": "messageStore", "messagestore": "messageStore", "processor": "messageProcessor", "messageprocessor": "messageProcessor",
	"inbound": "inboundEndpoint", "inboundendpoint": "inboundEndpoint", "entry": "localEntry", "localentry": "localEntry",
}

// Plugin is a plugin that the server can use.
type Plugin = adminapi.Plugin

func (a *api) listPlugins(*http.Request) (any, error) {
	return append([]Plugin{}, a.Plugins()...), nil
}

func (a *api) showFlows(*http.Request) (any, error) { return a.Flows(), nil }

func (a *api) listArtifacts(*http.Request) (any, error) {
	list := append([]adminapi.Artifact{}, a.Artifacts()...)
	slices.SortFunc(list, func(a, b adminapi.Artifact) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}

func (a *api) reload(r *http.Request) (any, error) {
	a.Logger.Info("admin request", "action", "reload", "from", r.RemoteAddr)
	return a.Reload()
}

func (a *api) deploy(r *http.Request) (any, error) {
	content, err := readBody(r)
	if err != nil {
		return nil, err
	}
	done, err := a.Deploy(r.Context(), r.URL.Query().Get("name"), content)
	for _, artifact := range done.Artifacts {
		if err == nil {
			a.Logger.Info("admin request", "action", "deploy", "kind", artifact.Kind, "name", artifact.Name, "from", r.RemoteAddr)
		}
	}
	return done, err
}

func (a *api) undeploy(r *http.Request) (any, error) {
	written := r.PathValue("kind")
	word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(written))
	kind := cmp.Or(kinds[word], kinds[strings.TrimSuffix(word, "s")])
	if kind == "" {
		return nil, refuse(http.StatusBadRequest, "%q is no kind of artifact%s", written, near.Hint(word, slices.Collect(maps.Keys(kinds))))
	}
	ofKind := slices.DeleteFunc(slices.Clone(a.Artifacts()), func(a adminapi.Artifact) bool { return a.Kind != kind })
	artifact, err := named(r, kind, ofKind, func(a adminapi.Artifact) string { return a.Name })
	if err != nil {
		return nil, err
	}
	a.Logger.Info("admin request", "action", "undeploy", "kind", kind, "name", artifact.Name, "from", r.RemoteAddr)
	return a.Undeploy(r.Context(), artifact)
}
