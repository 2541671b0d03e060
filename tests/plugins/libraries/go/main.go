// A plugin that sends requests as client libraries do, for tests/e2e/languages/libraries_go.rs. The
// action of a Drill object picks the client, and its text is the URL.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"capwasm.cluster.x-k8s.io/capwasm"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

type Drill struct {
	capwasm.Object
	Spec struct {
		Action string `json:"action"`
		Text   string `json:"text"`
	} `json:"spec"`
	Status struct {
		Results []string `json:"results,omitempty"`
	} `json:"status,omitzero"`
}

func reconcile(ctx context.Context, _ *capwasm.Pass, drill *Drill) error {
	if drill.Spec.Action != "sts" {
		return get(ctx, drill.Spec.Action, drill.Spec.Text)
	}
	client := sts.NewFromConfig(aws.Config{
		Region:       "eu-west-1",
		BaseEndpoint: &drill.Spec.Text,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "drill", SecretAccessKey: "open-sesame"}, nil
		}),
	})
	identity, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err == nil {
		drill.Status.Results = []string{aws.ToString(identity.Account)}
	}
	return err
}

func get(ctx context.Context, action, url string) error {
	secret, err := capwasm.SecretRef{Name: "tls"}.Trimmed(ctx, "ca")
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	if action == "system" {
		if roots, err = x509.SystemCertPool(); err != nil {
			return err
		}
	}
	roots.AppendCertsFromPEM([]byte(secret["ca"]))
	transport := &http.Transport{}
	if action == "clone" || action == "direct" {
		transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, InsecureSkipVerify: action == "insecure"}
	send := (&http.Client{Transport: transport}).Do
	if action == "direct" {
		send = transport.RoundTrip
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := send(request)
	if err != nil {
		return err
	}
	return capwasm.DecodeResponse(response, nil)
}

func plugin(struct{}) (*capwasm.Plugin, error) {
	drills := capwasm.NewController(capwasm.KindOf("drill.capwasm.test/v1", "Drill"), capwasm.Reconciler[*Drill]{Reconcile: reconcile})
	drills.ReportsReady = new(true)
	return &capwasm.Plugin{
		Name:        "libraries-go",
		Version:     "1.0.0",
		Controllers: []*capwasm.Controller{drills},
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{capwasm.SecretKind.Rule(capwasm.VerbGet)}},
	}, nil
}

func init() { capwasm.Register(plugin) }
func main() {}
