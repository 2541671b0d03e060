package capwasm

import (
	"fmt"
	"io"
	"net/http"

	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// DecodeResponse decodes a response's JSON into a pointer, unless that is nil, and closes its
// body. A status other than 2xx is an [Error] with the reason HTTPError and that Status, whose
// message leaves out the body, which may echo credentials.
//
// As in a spec, a field is required unless it is a pointer, or has omitempty, omitzero or a
// default. The whole body may be null only if it is decoded into a pointer.
func DecodeResponse(response *http.Response, into any) error {
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return &Error{Reason: "HTTPError", Err: fmt.Errorf("the server answered %s", response.Status), Status: response.StatusCode}
	}
	if into == nil {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = shape.DecodeWhole(body, into)
	}
	if err != nil {
		return Fail("InvalidResponse", "cannot decode the server's answer (%d): %w", response.StatusCode, err)
	}
	return nil
}
