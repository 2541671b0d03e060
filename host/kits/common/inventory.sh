#!/bin/sh
# Prints a line for each VM and load balancer of `capwasm-sim vms`, so that `capwasm check` sees
# duplicates and leaks.
set -eu
for collection in vms balancers; do
  list=$(curl --silent --show-error --fail --noproxy '*' \
    --header 'Authorization: Bearer open-sesame' "http://127.0.0.1:8700/$collection")
  printf '%s\n' "$list" | tr '}' '\n' | tr -s '[]{",:' ' ' | sed -n "s/^ \(..*\)/$collection \1/p"
done
