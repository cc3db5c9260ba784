# Sourced by the scripts that need a service with workers. It starts nginx with the library and any HUNKGC_OPTIONS in
# $nginx_options, on a socket in $scratch. The processes in $started end with the script.
source c_tests/support/programs.sh
need nginx nginx-light
need curl curl
need jq jq
need promtool prometheus
hunkgc=$TEST_PREFIX/bin/hunkgc
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Repeats a command until it succeeds, for as long as all that was started runs.
await() {
  until "$@" &>/dev/null; do
    for process in "${started[@]}"; do kill -0 "$process" || fail "a process ended while waiting for: $*"; done
    sleep 0.05
  done
}

fetch() { [[ $(curl -sS --unix-socket "$scratch/socket" http://localhost/) == served ]]; }
nginx_pids() { pgrep -P "$nginx" && echo "$nginx"; }
has_two_workers() { (($(pgrep -c -P "$nginx" -f 'worker process') == 2)); }

cat >"$scratch/nginx.conf" <<END
daemon off; worker_processes 2; user $(id -un) $(id -gn); pid pid; error_log stderr error;
events {}
http {
  access_log off;
  client_body_temp_path t; fastcgi_temp_path t; proxy_temp_path t; scgi_temp_path t; uwsgi_temp_path t;
  server { listen unix:$scratch/socket; return 200 served; }
}
END
(cd "$scratch" && LD_PRELOAD=$HUNKGC_LIBRARY HUNKGC_OPTIONS=${nginx_options:-} exec nginx -e stderr -p . -c nginx.conf) &
nginx=$!
started+=("$nginx")
await has_two_workers
await fetch
all_pids=$(nginx_pids | sort -n)
