package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// client calls the REST API of one server, within one project.
type client struct {
	pass         *capwasm.Pass
	http         *http.Client
	url, project string
	// installation tells this project of this server from any other, by whatever URL it is reached.
	installation string
}

// connect returns a client once the server has shown that it trusts the Secret's certificate and
// lets it see the project. Only then does a 404 mean that an instance is gone.
func connect(ctx context.Context, pass *capwasm.Pass, secretName string) (*client, error) {
	c := &client{pass: pass}
	if err := c.configure(ctx, secretName); err != nil {
		return nil, c.asOutage(err)
	}
	var server struct {
		Auth        string
		Environment struct {
			Fingerprint string `json:"certificate_fingerprint"`
		}
	}
	if err := c.call(ctx, "GET", "/1.0", nil, &server); err != nil {
		return nil, c.asOutage(err)
	}
	if server.Auth != "trusted" {
		return nil, c.asOutage(capwasm.Fail("CertificateNotTrusted", "%s does not trust client-crt of the Secret %s; "+
			"add it there with `lxc config trust add FILE` or `incus config trust add-certificate FILE`", c.url, secretName))
	}
	if err := c.call(ctx, "GET", "/1.0/projects/"+url.PathEscape(c.project), nil, nil); err != nil {
		return nil, c.asOutage(fmt.Errorf("cannot use the project, so check the key project of the Secret %s: %w", secretName, err))
	}
	c.installation = server.Environment.Fingerprint + "/" + c.project
	return c, nil
}

func (c *client) configure(ctx context.Context, secretName string) error {
	secret, err := capwasm.SecretRef{Name: secretName}.Read(ctx)
	if err != nil {
		return err
	}
	server, serverErr := secret.Trimmed("server")
	certificate, certificateErr := secret.Trimmed("client-crt")
	key, keyErr := secret.Trimmed("client-key")
	pin, pinErr := secret.Optional("server-crt")
	project, projectErr := secret.Optional("project")
	if err := cmp.Or(serverErr, certificateErr, keyErr, pinErr, projectErr); err != nil {
		return err
	}
	if address, err := url.Parse(server); err != nil || address.Scheme != "https" || address.Host == "" {
		return capwasm.NoRetry("InvalidSecret", "key server of Secret %s must be a URL such as https://lxd.example.com:8443", secretName)
	}
	c.url = strings.TrimRight(server, "/")
	c.project = cmp.Or(project, "default")
	c.http = &http.Client{Transport: &capwasm.Transport{ClientCertificate: certificate, ClientKey: key, PinnedCertificate: pin}}
	return nil
}

// asOutage returns err. If that is not nil, provisioned machines keep their last known state.
func (c *client) asOutage(err error) error {
	if err != nil {
		c.pass.ReportBackendUnavailable()
	}
	return err
}

// apiError is a refusal by the server itself, as opposed to one by a proxy in front of it.
type apiError struct {
	Code    int    `json:"error_code"`
	Message string `json:"error"`
}

func (e *apiError) Error() string { return e.Message }

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && refusal.Code == http.StatusNotFound
}

// call sends a request, and decodes the metadata of the answer into result unless that is nil.
func (c *client) call(ctx context.Context, method, path string, body, result any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, &encoded)
	if err != nil {
		return err
	}
	query := request.URL.Query()
	query.Set("project", c.project)
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := struct {
		apiError
		Type     string
		Metadata any
	}{Metadata: result}
	err = json.NewDecoder(response.Body).Decode(&answer)
	switch {
	case err != nil || answer.Type == "":
		return capwasm.Fail("InvalidResponse", "%s answered %s, but not as LXD or Incus would", c.url, response.Status)
	case answer.Type == "error":
		return &capwasm.Error{Reason: "Refused", Err: &answer.apiError}
	}
	return nil
}
