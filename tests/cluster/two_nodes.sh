# Starts two Ray nodes and runs commands against them. It needs a network of its own with only
# loopback up, because `ray start` reports usage. The second node cannot see the work folder.
set -eu
ray="$PYTHON -m ray.scripts.scripts start --block --num-cpus 1 --num-gpus 2
  --node-ip-address 127.0.0.1 --object-store-memory 100000000 --disable-usage-stats"
harness="$PYTHON -m harness run --ray-address 127.0.0.1:6379 --emulate 2xL4 --json"
await() {
  for _ in $(seq 1200); do "$@" 2>/dev/null && return; sleep 0.1; done
  echo "never true: $*"; exit 1
}

NODE=first $ray --head --port 6379 --include-dashboard false --temp-dir "$TMPDIR/ray" > first.log 2>&1 &
first=$!
trap 'kill $first ${second:-} 2>/dev/null; wait' EXIT
await grep -q "Ray runtime started" first.log

# The second node joins while this run's first case holds the first node.
$harness joining.yaml --out joining > joining.json 2> joining.txt &
run=$!
await test -e holding
# Ray refuses a second node under the switch that keeps the first on loopback.
NODE=second RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 \
  unshare --mount sh -c 'mount -t tmpfs none "$0/runs" && exec "$@"' "$PWD" \
  $ray --address 127.0.0.1:6379 > second.log 2>&1 &
second=$!
await grep -q "Ray runtime started" second.log

set +e
touch joined
wait $run; echo $? > joining.code
$harness spread.yaml --out runs/spread > spread.json; echo $? > spread.code
$harness wide.yaml 2> wide.txt; echo $? > wide.code
$harness wide.yaml --emulate 4xL4 2> unplaceable.txt; echo $? > unplaceable.code

$harness doomed.yaml --out runs/doomed > doomed.json &
run=$!
await test -s meeting/doomed
kill -9 $(pgrep -P $second -x raylet)
wait $run; echo $? > doomed.code
