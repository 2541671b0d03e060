package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

type object = map[string]any

// fakeServer stands in for LXD 5.0, with the projects default and team, and the image alias node.
// Its answers and its errors are those of the real server. Operations end when a client waits for
// them, or when the test lets time pass.
type fakeServer struct {
	fingerprint string
	trusted     string                   // the common name of the one certificate that it trusts
	instances   map[string]*fakeInstance // by PROJECT/NAME
	operations  []*fakeOperation
	// isSlow keeps operations running while a client waits.
	isSlow bool
	// isDownloading keeps a new instance out of sight until its creation ends.
	isDownloading bool
	// failures has the error with which operations end, by their description.
	failures map[string]string
	// namesEntities makes operations name their instance as LXD 6 does.
	namesEntities bool
	// changes has the description of each operation that it has begun.
	changes []string
}

// creation is the part of the API's InstancesPost that the stand-in knows. It refuses anything else.
type creation struct {
	Name, Type string
	Profiles   []string
	Config     map[string]string
	Devices    map[string]map[string]string
	Source     struct{ Type, Alias, Fingerprint, Server, Protocol string }
}

type fakeInstance struct {
	creation
	status  string
	hasRun  bool
	network object
}

type fakeOperation struct {
	id, project, instance, class, description, status, err string
	// finish is told whether the operation has succeeded.
	finish func(ok bool)
}

// refusal is an answer of the type error.
type refusal struct {
	code    int
	message string
}

var (
	instancePath = regexp.MustCompile(`^/1\.0/instances/([^/]+)`)
	validName    = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9-]{0,62}$`)
	knownOption  = regexp.MustCompile(`^(user\..+|cloud-init\.user-data|limits\.(cpu|memory)|security\.nesting)$`)
)

func (s *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := object{"type": "sync", "status_code": 200, "error_code": 0, "error": ""}
	switch result := s.handle(r).(type) {
	case refusal:
		w.WriteHeader(result.code)
		answer = object{"type": "error", "error_code": result.code, "error": result.message, "metadata": nil}
	case *fakeOperation:
		w.WriteHeader(http.StatusAccepted)
		answer = object{"type": "async", "status_code": 100, "operation": "/1.0/operations/" + result.id, "metadata": s.render(result)}
	default:
		answer["metadata"] = result
	}
	json.NewEncoder(w).Encode(answer)
}

func (s *fakeServer) handle(r *http.Request) any {
	route, query := r.Method+" "+r.URL.Path, r.URL.Query()
	project := cmp.Or(query.Get("project"), "default")
	isTrusted := len(r.TLS.PeerCertificates) > 0 && r.TLS.PeerCertificates[0].Subject.CommonName == s.trusted
	switch {
	case route == "GET /1.0" && !isTrusted:
		return object{"auth": "untrusted"}
	case route == "GET /1.0":
		return object{"auth": "trusted", "environment": object{"certificate_fingerprint": s.fingerprint}}
	case !isTrusted:
		return refusal{403, "not authorized"}
	case route == "GET /1.0/projects/default" || route == "GET /1.0/projects/team":
		return object{}
	case strings.HasPrefix(route, "GET /1.0/projects/"):
		return refusal{404, "Project not found"}
	case route == "GET /1.0/operations" && query.Get("recursion") == "1":
		byStatus := map[string][]object{}
		for _, it := range s.operations {
			if it.project == project {
				byStatus[it.status] = append(byStatus[it.status], s.render(it))
			}
		}
		return byStatus
	case route == "POST /1.0/instances" && query.Get("target") != "":
		return refusal{400, "Target only allowed when clustered"}
	case route == "POST /1.0/instances":
		return s.create(project, r.Body)
	case instancePath.MatchString(r.URL.Path):
		return s.handleInstance(project, instancePath.FindStringSubmatch(r.URL.Path)[1], r)
	}
	for _, it := range s.operations {
		if route == "GET /1.0/operations/"+it.id {
			return s.render(it)
		}
		if route == "GET /1.0/operations/"+it.id+"/wait" {
			if !s.isSlow {
				s.end(it)
			}
			return s.render(it)
		}
	}
	return refusal{404, "not found"}
}

func (s *fakeServer) create(project string, body io.Reader) any {
	made := &fakeInstance{status: "Stopped"}
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&made.creation); {
	case err != nil:
		return refusal{400, err.Error()}
	case made.Source.Type != "image" || !validName.MatchString(made.Name):
		return refusal{400, "Invalid request"}
	case made.Source.Server == "" && made.Source.Fingerprint == "" && made.Source.Alias != "node":
		return refusal{404, "Image alias not found"}
	}
	key := project + "/" + made.Name
	begun := s.begin(project, made.Name, "Creating instance", func(ok bool) {
		if ok {
			s.instances[key] = made
		} else if s.instances[key] == made {
			delete(s.instances, key)
		}
	})
	for option := range made.Config {
		if !knownOption.MatchString(option) || option == "security.nesting" && made.Type != "container" {
			begun.err = "Failed creating instance record: Unknown configuration key: " + option
		}
	}
	if s.instances[key] != nil {
		begun.err = `Failed creating instance record: Add instance info to the database: This "instances" entry already exists`
	} else if !s.isDownloading {
		s.instances[key] = made
	}
	return begun
}

func (s *fakeServer) handleInstance(project, name string, r *http.Request) any {
	found := s.instances[project+"/"+name]
	if found == nil {
		return refusal{404, "Instance not found"}
	}
	var state struct {
		Action string
		Force  bool
	}
	json.NewDecoder(r.Body).Decode(&state)
	onSuccess := func(description string, effect func()) *fakeOperation {
		return s.begin(project, name, description, func(ok bool) {
			if ok {
				effect()
			}
		})
	}
	switch route := r.Method + instancePath.ReplaceAllString(r.URL.Path, ""); {
	case route == "GET":
		answer := object{"name": name, "status": found.status, "config": found.Config, "last_used_at": "1970-01-01T00:00:00Z"}
		if found.hasRun {
			answer["last_used_at"] = "2026-05-01T12:00:00.5Z"
		}
		if r.URL.Query().Get("recursion") == "1" {
			answer["state"] = object{"status": found.status, "network": found.network}
		}
		return answer
	case route == "PUT/state" && state.Action == "start":
		return onSuccess("Starting instance", func() {
			found.status = "Running"
			found.hasRun = true
		})
	case route == "PUT/state" && state.Action == "stop" && state.Force:
		return onSuccess("Stopping instance", found.halt)
	case route == "DELETE" && found.status != "Stopped":
		return refusal{400, "Instance is running"}
	case route == "DELETE":
		return onSuccess("Deleting instance", func() { delete(s.instances, project+"/"+name) })
	}
	return refusal{501, "not implemented"}
}

func (i *fakeInstance) halt() {
	i.status = "Stopped"
	i.network = nil
}

func (s *fakeServer) begin(project, instance, description string, finish func(ok bool)) *fakeOperation {
	s.changes = append(s.changes, description)
	begun := &fakeOperation{
		id: fmt.Sprint("op-", len(s.changes)), project: project, instance: instance, class: "task",
		description: description, status: "running", err: s.failures[description], finish: finish,
	}
	s.operations = append(s.operations, begun)
	return begun
}

func (s *fakeServer) end(it *fakeOperation) {
	if it.status != "running" || it.class != "task" {
		return
	}
	it.status = "success"
	if it.err != "" {
		it.status = "failure"
	}
	it.finish(it.err == "")
}

// passTime forgets the operations that had ended, as the server does after five seconds, and ends
// the others.
func (s *fakeServer) passTime() {
	s.operations = slices.DeleteFunc(s.operations, func(it *fakeOperation) bool { return it.status != "running" })
	for _, it := range s.operations {
		s.end(it)
	}
}

func (s *fakeServer) render(it *fakeOperation) object {
	link := "/1.0/instances/" + it.instance
	rendered := object{"id": it.id, "class": it.class, "description": it.description, "err": "", "metadata": nil, "resources": object{"instances": []string{link}}}
	rendered["status_code"] = map[string]int{"running": 103, "success": 200, "failure": 400}[it.status]
	if it.status == "failure" {
		rendered["err"] = it.err
	}
	if s.namesEntities {
		rendered["resources"] = object{}
		rendered["metadata"] = object{"entity_url": link + "?project=" + it.project}
	}
	return rendered
}

// nic returns the state of an interface with addresses in the form ADDRESS/PREFIX. hostName is
// empty for an interface that the guest has made by itself.
func nic(hostName string, addresses ...string) object {
	var rendered []object
	for _, it := range addresses {
		address, netmask, _ := strings.Cut(it, "/")
		entry := object{"family": "inet", "address": address, "netmask": netmask, "scope": "global"}
		if strings.Contains(address, ":") {
			entry["family"] = "inet6"
		}
		if strings.HasPrefix(address, "fe80:") {
			entry["scope"] = "link"
		}
		rendered = append(rendered, entry)
	}
	return object{"host_name": hostName, "addresses": rendered}
}
