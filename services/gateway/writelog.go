package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// logged makes the handler of a write to the catalog leave a line in the log, also if it refuses.
func (g *gateway) logged(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		result, err := h(w, r)
		status := http.StatusOK
		switch {
		case err != nil:
			status, _ = classify(err)
		case result == nil:
			status = http.StatusNoContent
		}
		g.Log.Info("a write through the catalog", "method", r.Method, "path", clip(r.URL.RequestURI()), "what", clip(summary(readBody(r))),
			"status", status, "client", r.RemoteAddr, "agent", clip(r.UserAgent()))
		return result, err
	}
}

// summary has the name that a request creates, or the kinds of its updates. It has no property, since one can be a secret.
func summary(body []byte) string {
	var request struct {
		Name      string
		Namespace []string
		Updates   json.RawMessage
	}
	var updates []struct{ Action string }
	// The handler has judged the body. A namespace's updates are no list.
	_ = json.Unmarshal(body, &request)
	_ = json.Unmarshal(request.Updates, &updates)

	words := request.Namespace
	if request.Name != "" {
		words = append(words, request.Name)
	}
	for _, update := range updates {
		words = append(words, update.Action)
	}
	return strings.Join(slices.Compact(words), " ")
}

// clip keeps a client's text from filling the log.
func clip(text string) string { return fmt.Sprintf("%.300s", text) }
