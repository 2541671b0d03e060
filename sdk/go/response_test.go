package capwasm_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
)

func TestAnAnswerOfAnotherShapeIsNotTakenForAnEmptyOne(t *testing.T) {
	type vm struct {
		ID    string
		IP    string `json:"ip,omitempty"`
		Disks *map[string]struct{ Size int }
	}
	for body, problem := range map[string]string{
		`[]`:                                "",
		`[{"id": "vm-7"}]`:                  "",
		`null`:                              "it is null",
		`[{"vmId": "vm-7"}]`:                "[0].ID is missing",
		`[{"id": "a"}, {"id": null}]`:       "[1].ID is missing",
		`[{"id": "a", "disks": {"x": {}}}]`: "[0].Disks.x.Size is missing",
	} {
		response := &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(body))}
		err := capwasm.DecodeResponse(response, new([]vm))
		if (err == nil) != (problem == "") || err != nil && !strings.HasSuffix(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", body, err, problem)
		}
	}
}
