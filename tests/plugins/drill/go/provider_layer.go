package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

func lock(ctx context.Context, pass *capwasm.Pass, text string) ([]string, error) {
	if err := pass.Lock(ctx, "drill"); err != nil {
		return nil, err
	}
	switch text {
	case "":
		pass.Unlock("drill")
		return []string{"locked"}, nil
	case "throw":
		panic("it holds the lock")
	}
	return []string{"locked"}, ask(ctx, text)
}

func ask(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer open-sesame")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return capwasm.DecodeResponse(response, nil)
}

func fetchShared(ctx context.Context, name, url string) ([]string, error) {
	fetch := func() (map[string]string, error) { return map[string]string{"one": "1st"}, ask(ctx, url) }
	own, found, err := capwasm.FetchMember(ctx, url, name, time.Hour, fetch)
	if err != nil {
		return nil, err
	}
	if !found {
		own = "none"
	}
	all, err := capwasm.Fetch(ctx, url, time.Hour, fetch)
	return []string{own, fmt.Sprint(len(all))}, err
}

func keepState(pass *capwasm.Pass, text string) ([]string, error) {
	var state struct {
		First string `json:"first"`
	}
	if err := pass.State(&state); err != nil {
		return nil, err
	}
	state.First = cmp.Or(state.First, text)
	return []string{state.First}, pass.SetState(state)
}

func pairNode(ctx context.Context, pass *capwasm.Pass, name string) ([]string, error) {
	if err := pass.SetNodeProviderID(ctx, name, "drill://"+name); err != nil {
		return nil, err
	}
	return []string{"paired"}, pass.SetNodeProviderIDByLabel(ctx, "drill", name, "drill://"+name)
}

func operate(ctx context.Context, pass *capwasm.Pass, drill *Drill) error {
	how := drill.Spec.Text
	request := capwasm.OperationRequest{Name: how, Data: "before", IsRefusal: func(error) bool { return how == "refuse" }}
	var err error
	switch how {
	case "finish":
		err = pass.SendOperation(ctx, request, func() (capwasm.Accepted, error) { return capwasm.Accepted{Data: "after"}, nil })
	case "refuse", "lose":
		// The failure is intended, and the test looks at what is kept of the operation.
		_ = pass.SendOperation(ctx, request, func() (capwasm.Accepted, error) {
			return capwasm.Accepted{}, capwasm.Fail("Drilled", "the request has failed")
		})
	case "check":
		err = pass.CheckOperation("lose")
	case "restore":
		err = pass.RestoreOperation(capwasm.Operation{Name: how, Job: "job-9", Started: pass.Now()})
	default:
		err = pass.ForgetOperation()
	}
	if err != nil {
		return err
	}
	last, err := pass.LastOperation()
	drill.Status.Results = nil
	if last != nil {
		drill.Status.Results = []string{last.Name, string(last.State), cmp.Or(last.Data, last.Job)}
	}
	return cmp.Or(err, capwasm.Wait("Operated", how))
}
