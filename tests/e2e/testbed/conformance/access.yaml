# RBAC, with aggregation and the guard against escalation.
- {send: GET $core/secrets/s, alice: true, code: 403, message: true}
- {send: GET /apis/example.com/v1/widgets, alice: true, code: 403, message: true}
- {send: POST $rbac/clusterroles, body: {metadata: {name: empty}, rules: [{verbs: [get]}]}, code: 422}
- send: POST $rbac/clusterroles
  body: {metadata: {name: whole}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: whole}}]}}
  code: 201
- send: POST $rbac/clusterroles
  code: 201
  body:
    metadata: {name: part, labels: {part-of: whole}}
    rules:
      - {apiGroups: [""], resources: [secrets], resourceNames: [s], verbs: [get, list]}
      - {apiGroups: [example.com], resources: [widgets], verbs: ["*"]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}
- {send: GET $rbac/clusterroles/whole, code: 200, only: [/rules], eventually: true}
- send: POST $rbac/namespaces/tenant/rolebindings
  body: {metadata: {name: testers}, roleRef: {kind: ClusterRole, name: whole}, subjects: [{kind: Group, name: testers}]}
  code: 201
- {send: PATCH $rbac/namespaces/tenant/rolebindings/testers, body: {roleRef: {name: part}}, code: 422}
- {send: GET $core/secrets/s, alice: true, code: 200, eventually: true}
- {send: GET $core/secrets, alice: true, code: 403}
- {send: "GET $core/secrets?fieldSelector=metadata.name%3Ds", alice: true, code: 200}
- {send: GET /api/v1/namespaces/default/secrets/s, alice: true, code: 403}
- {send: PATCH $widgets/a/status, body: {}, alice: true, code: 403, message: true}
- send: POST $rbac/namespaces/tenant/roles
  body: {metadata: {name: held}, rules: [{apiGroups: [""], resources: [secrets], resourceNames: [s], verbs: [get]}]}
  alice: true
  code: 201
- send: POST $rbac/namespaces/tenant/roles
  body: {metadata: {name: more}, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}
  alice: true
  code: 403
- send: POST $rbac/namespaces/tenant/rolebindings
  body: {metadata: {name: more}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: bob}]}
  alice: true
  code: 403
- send: POST $rbac/namespaces/tenant/rolebindings
  body: {metadata: {name: early}, roleRef: {kind: Role, name: absent}, subjects: [{kind: User, name: bob}]}
  alice: true
  code: 404

# Reviews.
- send: POST $reviews/selfsubjectaccessreviews
  body: {spec: {resourceAttributes: {verb: patch, group: example.com, resource: widgets, namespace: tenant}}}
  alice: true
  code: 201
  only: &allowed [/status/allowed]
- send: POST $reviews/subjectaccessreviews
  body: {spec: {user: bob, groups: [testers], resourceAttributes: {verb: patch, group: example.com, resource: widgets}}}
  code: 201
  only: *allowed
- {send: POST $reviews/subjectaccessreviews, body: {spec: {user: bob, nonResourceAttributes: {verb: get, path: /metrics}}}, code: 201, only: *allowed}
- send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $token}}
  code: 201
  only: &user [/status/authenticated, /status/user/username, /status/user/groups]
- {send: POST /apis/authentication.k8s.io/v1/tokenreviews, body: {spec: {token: wrong}}, code: 201, only: *user}

# Admission policies.
- send: POST $admission/validatingadmissionpolicies
  code: 201
  only: [/spec, /metadata/generation]
  body:
    metadata: {name: notes}
    spec:
      matchConstraints:
        resourceRules: [{apiGroups: [example.com], apiVersions: ["*"], resources: [widgets], operations: [UPDATE, DELETE]}]
      matchConditions: [{name: by-alice, expression: "request.userInfo.username == 'alice'"}]
      variables: [{name: note, expression: "object == null ? 'gone' : object.?spec.?note.orValue('')"}]
      validations:
        - {expression: "variables.note != 'gone'", reason: Forbidden, messageExpression: "'keep ' + oldObject.metadata.name"}
        - expression: >-
            variables.note == '' ||
            authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.note).check('get').allowed()
          message: a note must name a readable Secret
- send: POST $admission/validatingadmissionpolicybindings
  code: 201
  body:
    metadata: {name: notes}
    spec:
      policyName: notes
      validationActions: [Deny]
      matchResources:
        namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [default]}]}
        resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"], resourceNames: [a]}]
- {send: "DELETE $widgets/a?dryRun=All", alice: true, code: 403, message: true, eventually: true}
- {send: PATCH $widgets/a, body: {spec: {note: other}}, alice: true, code: 422, message: true}
- {send: PATCH $widgets/a, body: {spec: {note: s}}, alice: true, code: 200}
- {send: PATCH $widgets/a, body: {spec: {note: other}}, code: 200}
- {send: DELETE $widgets/r1, alice: true, code: 200}
