# shellcheck shell=sh
ldconfig
if command -v systemd-sysusers >/dev/null; then
  systemd-sysusers shmbroker.conf
elif command -v useradd >/dev/null && ! getent passwd shmbroker >/dev/null; then
  useradd --system --user-group --home-dir / --shell /usr/sbin/nologin --comment "shmbroker daemon" shmbroker
fi
if [ "$1" -eq 1 ] && command -v systemctl >/dev/null; then
  systemctl --quiet enable shmbrokerd.socket || true
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  if [ "$1" -eq 1 ]; then
    systemctl start shmbrokerd.socket || true
  else
    # A restart keeps every session. A stop and a start would end them.
    systemctl try-restart shmbrokerd.service || true
  fi
fi
