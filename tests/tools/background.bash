# A run in the background, for the suites that stop or disturb one.
# shellcheck disable=SC2034 # the suites read `stopped`

teardown() {
    [[ -z ${running:-} ]] || kill -KILL "$running" 2>/dev/null || true
}

# start ARGUMENT...: a tiny run in the background.
start() {
    train "${TINY[@]}" "$@" >out 2>err 3>&- &
    running=$!
}

# stop SIGNAL: sets `stopped` to its exit status.
stop() {
    stopped=0
    kill "-$1" "$running" 2>/dev/null || true
    wait "$running" || stopped=$?
    running=
}
