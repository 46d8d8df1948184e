#!/usr/bin/env bash
# A worker that uses only curl and jq. Start `asktell serve --http 127.0.0.1:7118`, then run:
#   worker.sh http://127.0.0.1:7118
# If the server has tokens, set ASKTELL_TOKEN. For asktell's own certificate, set CURL_CA_BUNDLE to it.
set -euo pipefail
url=$1

# call_api METHOD JSON. The token goes through a pipe, since other users can read process arguments.
call_api() {
  local response
  response=$(curl --silent --show-error --fail-with-body --retry 20 --retry-connrefused --retry-delay 1 \
    --header @<(echo "Authorization: Bearer ${ASKTELL_TOKEN:-}") \
    --header 'Content-Type: application/json' --data "$2" "$url/v1/$1") || { echo "$response" >&2; return 1; }
  tail -n 1 <<<"$response" # each failed attempt also prints a line
}

call_api OpenStudy '{
  "study": "curl",
  "definition": {
    "space": [
      {"name": "temperature", "type": "float", "low": 60, "high": 120},
      {"name": "solvent", "type": "choice", "values": ["DMF", "toluene"]}
    ],
    "maximize": ["yield"],
    "budget": 12
  }
}' >/dev/null

while true; do
  # request_id is the idempotency key: a retried Ask returns the same trial.
  request_id=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  trial=$(call_api Ask '{"study": "curl", "request_id": "'"$request_id"'"}' | jq -c '.trials[0] // empty')
  [ -n "$trial" ] || break

  # Your experiment goes here.
  yield=$(jq '.params | 90 - pow(.temperature - 95; 2) / 20 - (if .solvent == "DMF" then 0 else 8 end)' <<<"$trial")

  call_api Tell "$(jq -c --argjson value "$yield" '{study: "curl", trial_uid: .uid, $value}' <<<"$trial")" >/dev/null
done

call_api Best '{"study": "curl"}' | jq -c '.trial | {params, value}'
