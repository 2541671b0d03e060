package capwasm

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// DecodeResponse decodes a response's JSON into a pointer, unless that is nil, and closes its
// body. A status other than 2xx is an [Error] with the reason HTTPError, whose message leaves
// out the body, which may echo credentials.
func DecodeResponse(response *http.Response, into any) error {
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return &Error{Reason: "HTTPError", Err: fmt.Errorf("the server answered %s", response.Status), Status: response.StatusCode}
	}
	if into == nil {
		return nil
	}
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return Fail("InvalidResponse", "cannot decode the server's answer (%d): %w", response.StatusCode, err)
	}
	return nil
}
