# Creates, updates and patches: metadata, resource versions, generations and the status subresource.
- {send: POST $widgets, code: 201, body: &a {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {}}}
- {send: POST $widgets, code: 409, body: *a, message: true}
- {send: POST /apis/example.com/v1/namespaces/absent/widgets, code: 404, body: *a, message: true}
- {send: POST $widgets, code: 400, body: {metadata: {name: kindless}}}
- {send: POST $widgets, code: 422, body: {apiVersion: example.com/v1, kind: Widget, metadata: {}}}
- {send: POST $widgets, code: 422, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: A_}}}
- {send: POST $widgets, code: 400, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: b, namespace: default}}}
- {send: POST $widgets, code: 500, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: b, resourceVersion: "1"}}}
- send: POST $widgets?dryRun=All
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: b, uid: mine, generation: 7}}
  code: 201
- {send: GET $widgets/b, code: 404, message: true}
- send: POST $widgets?dryRun=All
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {generateName: b-}}
  code: 201
  only: [/metadata/generateName]
- {send: PATCH $widgets/b, body: {}, code: 404}

- {send: PATCH $widgets/a, body: {spec: {note: one}}, code: 200}
- {send: PATCH $widgets/a, body: {spec: {note: one}, metadata: {labels: {}, finalizers: []}}, code: 200}
- {send: PATCH $widgets/a, body: {metadata: {labels: {example.com/role: web}, generation: 9}}, code: 200}
- {send: PATCH $widgets/a, body: {status: {phase: Up}}, code: 200}
- {send: PATCH $widgets/a/status, body: {status: {phase: Up}, spec: {note: two}, metadata: {labels: null}}, code: 200}
- {send: PATCH $widgets/a/status, body: {status: null}, code: 200}
- {send: "PATCH $widgets/a?dryRun=All", body: {spec: {note: dry}}, code: 200}
- {send: GET $widgets/a/status, code: 200}
- {send: PATCH $widgets/a, body: {metadata: {resourceVersion: $first(a)}}, code: 409, message: true}
- {send: PATCH $widgets/a/status, body: {metadata: {resourceVersion: $first(a)}}, code: 409}
- {send: PATCH $widgets/a, body: {metadata: {resourceVersion: $version(a)}, spec: {note: null}}, code: 200}
- {send: PATCH $widgets/a, body: {metadata: {uid: other}}, code: 422}
- {send: PATCH $widgets/a/status, body: {metadata: {uid: other}, status: {phase: Up}}, code: 200}
- {send: PATCH $widgets/a, body: {metadata: {name: other}}, code: 400}
- {send: PATCH $widgets/a, body: {metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {labels: {"a b": c}}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {labels: {a: "b:c"}}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {labels: {a: 1}}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {annotations: {a/b/c: d}}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {annotations: {a: $large}}}, code: 422, message: true}
- {send: PATCH $widgets/a, body: {metadata: {finalizers: ["a b"]}}, code: 422}
- {send: PATCH $widgets/a, body: {metadata: {ownerReferences: [{apiVersion: v1, kind: Secret, name: s}]}}, code: 422}
- send: PATCH $widgets/a
  code: 422
  body:
    metadata:
      ownerReferences:
        - {apiVersion: v1, kind: Secret, name: s, uid: "1", controller: true}
        - {apiVersion: v1, kind: Secret, name: t, uid: "2", controller: true}
- {send: PATCH $widgets/a, body: {spec: {free: {a: $large, b: $large, c: $large}}}, code: 500}

- {send: PATCH $widgets/a, type: json-patch+json, body: [{op: add, path: /spec/note, value: three}], code: 200}
- {send: PATCH $widgets/a, type: json-patch+json, body: [{op: test, path: /spec/note, value: four}], code: 422}
- {send: PUT $widgets/a, body: *a, code: 422}
- {send: PUT $widgets/a, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a, resourceVersion: $first(a)}}, code: 409}
- {send: PUT $widgets/a, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a, resourceVersion: $version(a)}}, code: 200}

# Server-side apply removes what it applied before, and keeps what others wrote.
- send: PATCH $widgets/applied?fieldManager=testbed&force=true
  type: apply-patch+yaml
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: applied, labels: {a: b}}, spec: {note: a, code: ab}}
  code: 201
- {send: PATCH $widgets/applied, body: {metadata: {labels: {c: d}}, spec: {code: cd}}, code: 200}
- send: PATCH $widgets/applied?fieldManager=testbed&force=true
  type: apply-patch+yaml
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: applied}, spec: {count: 2}}
  code: 200
