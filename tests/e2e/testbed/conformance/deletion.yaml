# Preconditions and finalizers.
- {send: POST $widgets, code: 201, body: &held {apiVersion: example.com/v1, kind: Widget, metadata: {name: held, finalizers: [example.com/a]}}}
- {send: DELETE $widgets/held, body: {preconditions: {uid: other}}, code: 409}
- {send: DELETE $widgets/held, body: {preconditions: {resourceVersion: "1"}}, code: 409}
- {send: DELETE $widgets/held, body: {dryRun: [All]}, code: 200}
- {send: DELETE $widgets/held, body: {preconditions: {uid: $uid(held)}, propagationPolicy: Background}, code: 200}
- {send: DELETE $widgets/held, code: 200}
- {send: POST $widgets, body: *held, code: 409, message: true}
- {send: PATCH $widgets/held, body: {metadata: {finalizers: [example.com/a, example.com/b]}}, code: 422}
- {send: PATCH $widgets/held, body: {metadata: {deletionTimestamp: null}, spec: {note: a}}, code: 200}
- {send: PATCH $widgets/held, body: {metadata: {finalizers: null}}, code: 200}
- {send: DELETE $widgets/held, code: 404}
- {send: "GET $widgets?watch=true&timeoutSeconds=1&resourceVersion=$first(held)", code: 200, eventually: true}

# Garbage collection in the background.
- {send: POST $core/configmaps, body: {metadata: {name: one}}, code: 201}
- {send: POST $core/configmaps, body: {metadata: {name: two}}, code: 201}
- send: POST $core/configmaps
  code: 201
  body:
    metadata:
      name: shared
      ownerReferences:
        - {apiVersion: v1, kind: ConfigMap, name: one, uid: $uid(one)}
        - &two {apiVersion: v1, kind: ConfigMap, name: two, uid: $uid(two)}
- send: POST $core/configmaps
  body: {metadata: {name: unknown-owner, ownerReferences: [{apiVersion: example.com/v1, kind: Gadget, name: g, uid: "1"}]}}
  code: 201
- {send: POST /api/v1/namespaces/default/configmaps, body: {metadata: {name: elsewhere, ownerReferences: [*two]}}, code: 201}
- {send: GET /api/v1/namespaces/default/configmaps/elsewhere, code: 404, eventually: true}
- {send: DELETE $core/configmaps/one, code: 200}
- {send: GET $core/configmaps/shared, code: 200, eventually: true}
- {send: DELETE $core/configmaps/two, code: 200}
- {send: GET $core/configmaps/shared, code: 404, eventually: true}

# Deletion in the foreground, and orphaning.
- {send: POST $core/configmaps, body: {metadata: {name: parent}}, code: 201}
- send: POST $core/configmaps
  code: 201
  body:
    metadata:
      name: child
      finalizers: [example.com/a]
      ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: $uid(parent), blockOwnerDeletion: true}]
- {send: POST $core/configmaps, body: {metadata: {name: leaving}}, code: 201}
- send: POST $core/configmaps
  body: {metadata: {name: orphan, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: leaving, uid: $uid(leaving)}]}}
  code: 201
- {send: DELETE $core/configmaps/parent, body: {propagationPolicy: Foreground}, code: 200}
- {send: DELETE $core/configmaps/leaving, body: {propagationPolicy: Orphan}, code: 200}
- {send: GET $core/configmaps, code: 200, eventually: true}
- {send: PATCH $core/configmaps/child, body: {metadata: {finalizers: null}}, code: 200}
- {send: GET $core/configmaps/parent, code: 404, eventually: true}

# The deletion of a namespace.
- {send: POST /api/v1/namespaces, body: {metadata: {name: a.b}}, code: 422}
- {send: POST /api/v1/namespaces, body: {metadata: {name: doomed}}, code: 201}
- {send: POST /api/v1/namespaces/doomed/secrets, body: {metadata: {name: loose}}, code: 201}
- {send: POST /api/v1/namespaces/doomed/secrets, body: {metadata: {name: stuck, finalizers: [example.com/a]}}, code: 201}
- {send: DELETE /api/v1/namespaces/doomed, code: 200}
- {send: "POST /api/v1/namespaces/doomed/secrets?dryRun=All", body: {metadata: {name: late}}, code: 403, message: true, eventually: true}
- {send: GET /api/v1/namespaces/doomed/secrets, code: 200, eventually: true}
- {send: GET /api/v1/namespaces/doomed, code: 200, only: [/spec, /status/phase]}
- {send: PATCH /api/v1/namespaces/doomed/secrets/stuck, body: {metadata: {finalizers: null}}, code: 200}
- {send: GET /api/v1/namespaces/doomed, code: 404, eventually: true}
