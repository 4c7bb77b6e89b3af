# shellcheck shell=sh
# Never at an upgrade: a stop ends every session.
if [ "$1" -eq 0 ] && command -v systemctl >/dev/null; then
  systemctl --quiet disable shmbrokerd.socket shmbrokerd.service || true
  if [ -d /run/systemd/system ]; then
    systemctl stop shmbrokerd.socket shmbrokerd.service || true
  fi
fi
