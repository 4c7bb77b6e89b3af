# shellcheck shell=sh
ldconfig
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
