# Discovery, lists and watches.
- {send: GET /api, code: 200, only: [/kind, /versions]}
- {send: GET /apis/example.com, code: 200}
- {send: GET /apis/example.com/v1, code: 200, only: [/groupVersion, /resources/0/shortNames, /resources/0/kind, /resources/1/name]}
- {send: GET /apis/example.com/v1beta1, code: 200, only: [/resources/0/name, /resources/0/namespaced, /resources/1]}
- {send: GET /apis/example.com/v2alpha1, code: 404, code_only: true}
- {send: GET /apis/absent.example.com, code: 404, code_only: true}
- {send: GET /apis/example.com/v1/gadgets, code: 404, code_only: true}

- {send: POST $widgets, code: 201, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: r1, labels: {team: x}}}}
- {send: POST $widgets, code: 201, body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: r2, labels: {team: z}}}}
- {send: GET /apis/example.com/v1/widgets, code: 200}
- {send: GET /apis/example.com/v1/namespaces/default/widgets, code: 200}
- {send: "GET $widgets?labelSelector=team", code: 200}
- {send: "GET $widgets?labelSelector=!team", code: 200}
- {send: "GET $widgets?labelSelector=team,team!%3Dx", code: 200}
- {send: "GET $widgets?labelSelector=team+in+(x,w),team%3D%3Dx", code: 200}
- {send: "GET $widgets?labelSelector=team+notin+(x)", code: 200}
- {send: "GET $widgets?labelSelector=team%3Da:b", code: 400}
- {send: "GET $widgets?fieldSelector=metadata.name%3Dr2", code: 200}
- {send: "GET $widgets?fieldSelector=spec.note%3Da", code: 400}
- {send: GET $widgets, as: PartialObjectMetadataList, code: 200}
- {send: GET $widgets/r1, as: PartialObjectMetadata, code: 200}

# A later page does not show what changed after the first.
- {send: "GET $widgets?limit=3", code: 200}
- {send: PATCH $widgets/r2, body: {metadata: {labels: {team: x}}}, code: 200}
- {send: "GET $widgets?limit=3&continue=$continue", code: 200}

- {send: PATCH $widgets/r2, body: {spec: {note: a}}, code: 200}
- {send: PATCH $widgets/r1, body: {metadata: {labels: null}}, code: 200}
- {send: DELETE $widgets/r2, code: 200}
- {send: "GET $widgets?watch=true&timeoutSeconds=1&resourceVersion=$first(r1)&labelSelector=team%3Dx", code: 200, eventually: true}
- {send: "GET $widgets?watch=true&timeoutSeconds=1&resourceVersion=0&fieldSelector=metadata.name%3Dr1", as: PartialObjectMetadata, code: 200, eventually: true}
