// A conformance plugin that calls every part of the SDK. The action of a Drill object picks the
// calls, and their results go to its status. Each language has the same plugin, and
// tests/e2e/languages/drill.rs expects the same results from all of them.
package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

type Settings struct {
	Factor int64 `json:"factor"`
	// Crash makes describe panic with this message.
	Crash string `json:"crash"`
}

type Drill struct {
	capwasm.Object
	Spec struct {
		Action string `json:"action,omitempty"`
		Text   string `json:"text,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Results    []string            `json:"results,omitempty"`
		Conditions []capwasm.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type Crate struct {
	capwasm.Object
	Spec struct {
		Lines []string `json:"lines,omitempty"`
		Owner string   `json:"owner,omitempty"`
	} `json:"spec,omitzero"`
}

var (
	drillKind = capwasm.KindOf("drill.capwasm.test/v1", "Drill")
	crateKind = capwasm.KindOf("drill.capwasm.test/v1", "Crate")
	crates    = capwasm.NewClient[*Crate](crateKind)
)

func reconcile(ctx context.Context, pass *capwasm.Pass, drill *Drill) error {
	var results []string
	var err error
	switch text := drill.Spec.Text; drill.Spec.Action {
	case "list":
		results, err = list(ctx)
	case "select":
		results, err = choose(ctx, text)
	case "write":
		results, err = write(ctx, text)
	case "http":
		results, err = post(ctx, text)
	case "tls":
		results, err = useTLS(ctx, text)
	case "runtime":
		results, err = useRuntime(pass, text)
	case "own":
		results, err = own(pass, text)
	case "share":
		results, err = share(ctx, pass, text)
	case "churn":
		results, err = churn(ctx)
	case "lock":
		results, err = lock(ctx, pass, text)
	case "try":
		var isTaken bool
		isTaken, err = pass.TryLock("drill")
		results = []string{fmt.Sprint(isTaken)}
	case "fetch":
		results, err = fetchShared(ctx, drill.Name, text)
	case "forget":
		err = capwasm.ForgetFetch(text)
	case "state":
		results, err = keepState(pass, text)
	case "node":
		results, err = pairNode(ctx, pass, text)
	case "operate":
		return operate(ctx, pass, drill)
	case "refused":
		var pods []*capwasm.Unstructured
		pods, err = capwasm.NewClient[*capwasm.Unstructured](capwasm.Kind{Name: "Pod"}).List(ctx)
		results = []string{fmt.Sprint(len(pods))}
	case "wait":
		return capwasm.Poll("Polling", text, time.Hour)
	case "fail":
		failed := capwasm.Condition{Type: "Drilled", Status: capwasm.ConditionFalse, Reason: "RequestedFailure", Message: text}
		if err := pass.SetCondition(failed); err != nil {
			return err
		}
		drill.Status.Results = []string{"kept"}
		return capwasm.NoRetry("PermanentFailure", "%s", text)
	case "throw":
		drill.Status.Results = []string{"saved"}
		if err := pass.Save(ctx); err != nil {
			return err
		}
		drill.Status.Results = []string{"unsaved"}
		panic(text)
	}
	if err == nil {
		drill.Status.Results = results
	}
	return err
}

func list(ctx context.Context) ([]string, error) {
	all, err := crates.List(ctx)
	count, last := 0, ""
	for _, crate := range all {
		for _, line := range crate.Spec.Lines {
			count, last = count+1, line
		}
	}
	return []string{fmt.Sprint(count), last}, err
}

func choose(ctx context.Context, owner string) ([]string, error) {
	chosen := crates.WhereLabel("colour", capwasm.In, "red").WhereField("spec.owner", capwasm.NotIn, owner).
		Fields("spec.owner").Limit(2)
	first, cursor, err := chosen.Page(ctx, "")
	if err != nil {
		return nil, err
	}
	second, _, err := chosen.Page(ctx, cursor)
	var results []string
	for _, crate := range append(first, second...) {
		results = append(results, fmt.Sprintf("%s %s %d", crate.Name, crate.Spec.Owner, len(crate.Spec.Lines)))
	}
	return results, err
}

func share(ctx context.Context, pass *capwasm.Pass, user string) (names []string, err error) {
	var reader *capwasm.Reader
	if user != "" {
		reader = &capwasm.Reader{User: user, Subject: true, Secrets: []string{"one", "two"}}
	}
	if err := pass.SetReader(reader); err != nil {
		return nil, err
	}
	found, err := crates.OnlyShared().AllNamespaces().List(ctx)
	if closed, err := crates.OnlyShared().Namespace("sharer").Get(ctx, "closed"); err == nil {
		found = append(found, closed)
	} else if !errors.Is(err, capwasm.ErrNotFound) {
		return nil, err
	}
	for _, crate := range found {
		names = append(names, crate.Name)
	}
	return names, err
}

func named(name string) *Crate {
	crate := &Crate{}
	crate.Name = name
	return crate
}

func write(ctx context.Context, text string) ([]string, error) {
	taken := errors.Is(crates.Create(ctx, named("old")), capwasm.ErrAlreadyExists)
	_, err := crates.Get(ctx, "new")
	if errors.Is(err, capwasm.ErrNotFound) {
		crate := named("new")
		crate.Spec.Lines = []string{text}
		err = crates.Create(ctx, crate)
	}
	if err != nil {
		return nil, err
	}
	old, err := crates.Get(ctx, "old")
	if err == nil {
		old.Spec.Owner = text
		err = crates.Update(ctx, old)
	}
	if err != nil && !errors.Is(err, capwasm.ErrNotFound) {
		return nil, err
	}
	gone, err := crates.Delete(ctx, named("obsolete"))
	return []string{fmt.Sprint("taken ", taken), fmt.Sprint("gone ", gone)}, err
}

func post(ctx context.Context, url string) ([]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader([]byte{0, 159, 146, 150, 255}))
	if err != nil {
		return nil, err
	}
	request.Header.Set("x-drill", "sent")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return []string{fmt.Sprint(response.StatusCode), response.Header.Get("X-Echo"), hex.EncodeToString(body)}, err
}

// useTLS logs the key in quotes, as a careless plugin might.
func useTLS(ctx context.Context, url string) ([]string, error) {
	secret, err := capwasm.SecretRef{Name: "tls"}.Trimmed(ctx, "chain", "key", "pin")
	if err != nil {
		return nil, err
	}
	slog.Warn(fmt.Sprintf("key %q", secret["key"]))
	client := &http.Client{Transport: &capwasm.Transport{
		ClientCertificate: secret["chain"],
		ClientKey:         secret["key"],
		ServerName:        "drill.test",
		PinnedCertificate: secret["pin"],
	}}
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	return []string{fmt.Sprint(response.StatusCode)}, response.Body.Close()
}

func useRuntime(pass *capwasm.Pass, text string) ([]string, error) {
	slog.Warn("logged " + text)
	fmt.Println(text)
	pass.Event(capwasm.EventNormal, "Drilled", text)
	pass.MemoAdd("first", []byte(text), time.Hour)
	first, _ := pass.MemoGet("first")
	var settings Settings
	err := pass.Settings(&settings)
	return []string{string(first), fmt.Sprint(settings.Factor * 2), fmt.Sprint(rand.Uint64()), fmt.Sprint(time.Now().Unix())}, err
}

func own(pass *capwasm.Pass, text string) ([]string, error) {
	mark, err := pass.Mark()
	var answers []any
	note := func(answer bool, failure error) {
		answers = append(answers, answer)
		err = errors.Join(err, failure)
	}
	for _, carried := range []string{mark.Name, text, ""} {
		note(pass.Owns("it", carried, ""))
	}
	note(pass.CheckBackend(text))
	return []string{mark.Text, mark.Name, fmt.Sprint(answers...)}, err
}

// garbage forces the values that are assigned to it onto the heap.
var garbage []byte

// churn allocates more memory in total than the memory limit, and makes more queries than a pass
// may keep open at once. Both succeed only if the SDK frees what it has used.
func churn(ctx context.Context) ([]string, error) {
	total := 0
	for range 600 {
		garbage = bytes.Repeat([]byte{1}, 1<<20)
		total += len(garbage)
	}
	for range 5000 {
		if _, err := crates.Get(ctx, "absent"); err != nil && !errors.Is(err, capwasm.ErrNotFound) {
			return nil, err
		}
	}
	return []string{fmt.Sprint(total >> 20)}, nil
}

func remove(_ context.Context, _ *capwasm.Pass, drill *Drill) error {
	if drill.Spec.Action == "wait" {
		return capwasm.Wait("DeletionBlocked", "")
	}
	return nil
}

func plugin(settings Settings) (*capwasm.Plugin, error) {
	if settings.Crash != "" {
		panic(settings.Crash)
	}
	drills := capwasm.NewController(drillKind, capwasm.Reconciler[*Drill]{Reconcile: reconcile, Delete: remove})
	drills.Finalizer, drills.ReportsReady = drillKind.Finalizer(), new(true)
	rule := crateKind.Rule(capwasm.VerbGet, capwasm.VerbList, capwasm.VerbCreate, capwasm.VerbPatch, capwasm.VerbDelete)
	return &capwasm.Plugin{
		Name:        "drill",
		Version:     "1.0.0",
		Controllers: []*capwasm.Controller{drills},
		CRDs:        []*capwasm.CRD{capwasm.NewCRD[*Drill](drillKind), capwasm.NewCRD[*Crate](crateKind)},
		Permissions: capwasm.Permissions{
			Management: []capwasm.Rule{rule, capwasm.SecretKind.Rule(capwasm.VerbGet)},
			Readers:    []string{"agent:*"},
			Nodes:      true,
		},
	}, nil
}

func init() { capwasm.Register(plugin) }
func main() {}
