# The address and the token of `capwasm-sim vms`. Keep a real service's token out of the repository.
apiVersion: v1
kind: Secret
metadata:
  name: example-credentials
stringData:
  url: http://127.0.0.1:8700
  token: open-sesame
