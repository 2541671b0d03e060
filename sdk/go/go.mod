module capwasm.cluster.x-k8s.io/capwasm

go 1.26
