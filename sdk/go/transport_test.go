package capwasm_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

const cloud = "https://cloud.test"

func serveCloud(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/moved":
		http.Redirect(w, r, "/echo", http.StatusTemporaryRedirect)
	case "/away":
		http.Redirect(w, r, "https://elsewhere.test", http.StatusFound)
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		fmt.Fprint(packer, "packed")
		packer.Close()
	case "/echo":
		user, _, _ := r.BasicAuth()
		fmt.Fprintf(w, "%s %s [%s%s] %s", r.Method, r.URL.RequestURI(), user, r.Header.Get("Connection"), must(io.ReadAll(r.Body)))
	default:
		http.Error(w, "hunter2", http.StatusForbidden)
	}
}

// withEachClient runs a test once for each way in which libraries obtain an HTTP client.
func withEachClient(t *testing.T, test func(*testing.T, *http.Client)) {
	inPass(t, nil) // Registering routes the default transport.
	for name, client := range map[string]*http.Client{
		"default":  http.DefaultClient,
		"clone":    {Transport: http.DefaultTransport.(*http.Transport).Clone()},
		"new":      {Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: new(net.Dialer).DialContext}},
		"explicit": {Transport: &capwasm.Transport{}},
	} {
		t.Run(name, func(t *testing.T) { test(t, client) })
	}
}

func withCloud(t *testing.T, body func(context.Context) error) *capwasmtest.Host {
	host := inPass(t, body)
	host.Serve(cloud, http.HandlerFunc(serveCloud))
	return host
}

func bodyOf(response *http.Response, err error) string {
	defer must(response, err).Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func TestClientsBehaveAsOnANetwork(t *testing.T) {
	withEachClient(t, func(t *testing.T, client *http.Client) {
		finish(t, withCloud(t, func(ctx context.Context) error {
			equal(t, bodyOf(client.Post(cloud+"/moved", "", strings.NewReader("\x00\xff"))), "POST /echo [] \x00\xff")
			equal(t, bodyOf(client.Get(cloud+"/gzip")), "packed")

			stream := io.MultiReader(strings.NewReader("of no known length"))
			request := must(http.NewRequestWithContext(ctx, "PUT", "https://ann:pw@cloud.test/echo?a=%20b#c", stream))
			request.Header.Set("Connection", "keep-alive")
			equal(t, bodyOf(client.Do(request)), "PUT /echo?a=%20b [ann] of no known length")

			var group sync.WaitGroup
			for i := range 8 {
				group.Go(func() {
					equal(t, bodyOf(client.Get(fmt.Sprint(cloud, "/echo?", i))), fmt.Sprintf("GET /echo?%d [] ", i))
				})
			}
			group.Wait()
			return nil
		}))
	})
}

func TestALostReplyIsNotRetriedAndShowsNoQuery(t *testing.T) {
	withEachClient(t, func(t *testing.T, client *http.Client) {
		host := withCloud(t, func(context.Context) error {
			bodyOf(client.Get(cloud + "/echo"))
			_, err := client.Get(cloud + "/deploy?key=hunter2")
			return err
		})
		host.FailNext("GET "+cloud+"/deploy", capwasm.CodeUnknownOutcome)
		result := host.Reconcile("Rack", subject)
		equal(t, []any{result.Reason, len(result.Calls), strings.Contains(result.Message, "hunter2")}, []any{"UnknownOutcome", 2, false})
	})
}

func TestForbiddenAndExpiredRequestsAreNotSent(t *testing.T) {
	withEachClient(t, func(t *testing.T, client *http.Client) {
		result := finish(t, withCloud(t, func(ctx context.Context) error {
			var failure *capwasm.Error
			_, err := client.Get(cloud + "/away")
			equal(t, errors.As(err, &failure) && failure.Code == capwasm.CodeNotGranted, true)

			request := must(http.NewRequest("GET", cloud, nil))
			request.Host = "elsewhere.test"
			_, err = client.Do(request)
			equal(t, errors.As(err, &failure) && failure.Code == capwasm.CodeInvalid, true)

			expired, cancel := context.WithTimeout(ctx, 0)
			defer cancel()
			_, err = client.Do(must(http.NewRequestWithContext(expired, "GET", cloud, nil)))
			equal(t, errors.Is(err, context.DeadlineExceeded), true)
			return nil
		}))
		equal(t, result.Calls, []string{"GET " + cloud + "/away"})
	})
}

func TestSkippingVerificationNeedsItsGrant(t *testing.T) {
	client := &http.Client{Transport: &capwasm.Transport{InsecureSkipVerify: true}}
	host := withCloud(t, func(context.Context) error {
		_, err := client.Get(cloud + "/echo")
		return err
	})
	equal(t, host.Reconcile("Rack", subject).Reason, "NotGranted")
	host.Grant(capwasm.Permissions{InsecureTLS: []string{"https://*.test"}})
	finish(t, host)
}

func TestABadAnswerHasAReasonAndNoBody(t *testing.T) {
	for path, want := range map[string][]string{
		"/secret": {"HTTPError", "the server answered 403 Forbidden"},
		"/echo":   {"InvalidResponse", "cannot decode the server's answer (200): invalid character 'G' looking for beginning of value"},
	} {
		result := withCloud(t, func(context.Context) error {
			return capwasm.DecodeResponse(must(http.Get(cloud+path)), new(any))
		}).Reconcile("Rack", subject)
		equal(t, []string{result.Reason, result.Message}, want)
	}
}

func TestADirectCallOnACloneIsSentIfItNeedsNoTLS(t *testing.T) {
	host := inPass(t, func(context.Context) error {
		clone := http.DefaultTransport.(*http.Transport).Clone()
		equal(t, bodyOf(clone.RoundTrip(must(http.NewRequest("GET", "http://cloud.test/echo", nil)))), "GET /echo [] ")
		return nil
	})
	host.Serve("http://cloud.test", http.HandlerFunc(serveCloud))
	finish(t, host)
}

func TestATestsOwnTransportReachesItsServerOutsideAPass(t *testing.T) {
	inPass(t, nil) // Registering routes the transports.
	server := httptest.NewServer(http.HandlerFunc(serveCloud))
	defer server.Close()
	equal(t, bodyOf(server.Client().Get(server.URL+"/echo")), "GET /echo [] ")
}
