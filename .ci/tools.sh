# Installs programs and runs servers for .ci/run and .ci/peers.

# Outside the checkout, because PostgreSQL's own user must be able to read it.
tools="${TMPDIR:-/tmp}/yeanay-peers-$(id -u)"

conda_tools() {
  command -v micromamba >/dev/null || { echo "this needs micromamba" >&2; exit 1; }
  [ -e "$tools/$1/ready" ] || micromamba create --yes --quiet --prefix "$tools/$1" -c conda-forge "$@"
  touch "$tools/$1/ready"
  PATH="$tools/$1/bin:$PATH"
}

# NAME REQUIREMENT…
python_tools() {
  local folder="$tools/$1"
  shift
  [ -x "$tools/uv/bin/uv" ] || { python3 -m venv "$tools/uv" && "$tools/uv/bin/pip" install --quiet --disable-pip-version-check uv; }
  [ -d "$folder" ] || "$tools/uv/bin/uv" venv --quiet --python "$tools/uv/bin/python" "$folder"
  "$tools/uv/bin/uv" pip install --quiet --python "$folder" "$@"
  PATH="$folder/bin:$PATH"
}

# NAME PACKAGE…
node_tools() {
  local folder="$tools/$1"
  shift
  command -v npm >/dev/null || conda_tools nodejs
  npm install --silent --no-audit --no-fund --no-update-notifier --ignore-scripts --save-exact --prefix "$folder" "$@"
  PATH="$folder/node_modules/.bin:$PATH"
  export NODE_PATH="$folder/node_modules"
}

# PROGRAM PACKAGE
debian_tool() {
  command -v "$1" >/dev/null && return
  [ "$(id -u)" = 0 ] || { echo "this needs $1; install the package $2" >&2; exit 1; }
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >/dev/null
}

# PACKAGE…: their programs without installing them, which would start their services.
debian_unpacked() {
  local folder="$tools/debian-$1"
  if [ ! -e "$folder/ready" ]; then
    mkdir -p "$folder"
    [ "$(id -u)" != 0 ] || apt-get update -qq
    (cd "$folder" && apt-get download -qq "$@" 2>/dev/null && for package in *.deb; do dpkg --extract "$package" .; done && touch ready)
  fi
  PATH="$folder/usr/bin:$folder/usr/sbin:$PATH"
}

# Runs a suite with a folder of its own, and ends the servers that it started.
in_scratch() {
  scratch=$(mktemp -d) servers=()
  mkdir "$scratch/effects"
  trap 'leave_scratch $?' EXIT
  "$1"
}

leave_scratch() {
  local group
  for group in "${servers[@]}"; do kill -KILL -- "-$group" 2>/dev/null || true; done
  [ "$1" = 0 ] || grep -saiE "error|warn" "$scratch/log" | tail -n 10 || true
  wait 2>/dev/null
  rm -rf "$scratch"
}

isolated() {
  (cd "$scratch" && exec env -i HOME="$scratch" PATH="$PATH" EFFECTS="$scratch/effects" "$@")
}

# In a process group of its own, so that its workers end with it.
serve() {
  set -m
  isolated "$@" >>"$scratch/log" 2>&1 </dev/null &
  servers+=($!)
  disown
  set +m
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

wait_for() {
  curl --silent --fail --noproxy '*' --retry 180 --retry-delay 1 --retry-all-errors --output /dev/null "$1"
}

# Sets `as_server`. PostgreSQL refuses to run as root, and sshd would need a system account.
drop_root() {
  as_server=()
  [ "$(id -u)" = 0 ] || return 0
  chown -R nobody "$scratch"
  as_server=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
}

start_postgres() {
  drop_root
  isolated "${as_server[@]}" initdb --no-sync --auth=trust --username=test -D data >/dev/null
  serve "${as_server[@]}" postgres -D data -c listen_addresses= -k "$scratch"
  timeout 60 sh -c 'until pg_isready --quiet --host "$0" --username test; do sleep 0.1; done' "$scratch"
  export YEANAY_TEST_POSTGRES="host=$scratch user=test dbname=postgres"
}

# Its one user, `deploy`, exists only for this server.
start_sshd() {
  local folder="$scratch/ssh" root="$tools/debian-openssh-server" key libraries
  mkdir "$folder"
  for key in ed25519 ecdsa rsa host_ed25519 host_rsa; do ssh-keygen -q -N '' -t "${key#host_}" -f "$folder/$key"; done
  cat "$folder"/{ed25519,ecdsa,rsa}.pub >"$folder/authorized"
  free_port >"$folder/port"
  drop_root
  echo "deploy:x:$(stat -c %u:%g "$folder")::$folder:/bin/sh" >"$folder/passwd"
  libraries=$(dirname "$root"/usr/lib/*/libnss_wrapper.so)
  serve "${as_server[@]}" env LD_LIBRARY_PATH="$libraries" LD_PRELOAD=libnss_wrapper.so \
    NSS_WRAPPER_PASSWD="$folder/passwd" NSS_WRAPPER_GROUP=/etc/group \
    "$root/usr/sbin/sshd" -D -e -f /dev/null -h "$folder/host_ed25519" -h "$folder/host_rsa" \
    -o "ListenAddress 127.0.0.1:$(cat "$folder/port")" -o "AuthorizedKeysFile $folder/authorized" -o "StrictModes no" -o "PidFile none" \
    $(find "$root" -name sshd-session -printf '-oSshdSessionPath=%p\n' -o -name sshd-auth -printf '-oSshdAuthPath=%p\n')
  timeout 60 sh -c 'until grep -q "Server listening" "$0"; do sleep 0.1; done' "$scratch/log"
  export YEANAY_TEST_SSH="$folder"
}

# Fails if the filter finds no test, so that a suite cannot pass by skipping.
run_tests() {
  YEANAY_TEST_EFFECTS="$scratch/effects" YEANAY_TEST_LOG="$scratch/log" cargo test --locked --test product -- --ignored "$@" | tee "$scratch/results"
  grep -Eq 'result: ok\. [1-9]' "$scratch/results"
}
