module jobs

go 1.26

require capwasm.cluster.x-k8s.io/capwasm v0.0.0

replace capwasm.cluster.x-k8s.io/capwasm => ../../../../sdk/go
