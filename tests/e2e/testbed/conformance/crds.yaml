# Changing and deleting a CRD.
- send: PATCH $crds/widgets.example.com
  type: json-patch+json
  body: [{op: remove, path: /spec/versions/2}, {op: replace, path: /spec/versions/0/storage, value: true}]
  code: 422
- send: PATCH $crds/widgets.example.com
  type: json-patch+json
  body:
    - {op: remove, path: /spec/versions/2/schema/openAPIV3Schema/properties/spec/properties/note}
    - {op: add, path: /spec/versions/2/schema/openAPIV3Schema/properties/spec/properties/fresh, value: {type: integer, default: 1}}
  code: 200
  only: [/metadata/generation]
- {send: GET $widgets/a, code: 200, eventually: true}
- {send: "GET $widgets?watch=true&timeoutSeconds=1&resourceVersion=$first(a)", code: 200, eventually: true}

- {send: PATCH $widgets/applied, body: {metadata: {finalizers: [example.com/a]}}, code: 200}
- {send: DELETE $crds/widgets.example.com, code: 200, only: [/metadata/finalizers]}
- {send: GET $widgets, code: 200, eventually: true}
- {send: "POST $widgets?dryRun=All", body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: late}}, code: 403, eventually: true}
- {send: PATCH $widgets/applied, body: {metadata: {finalizers: null}}, code: 200}
- {send: GET $crds/widgets.example.com, code: 404, eventually: true}
- {send: GET $widgets, code: 404, code_only: true, eventually: true}
