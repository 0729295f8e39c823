"""The check that the lab's own jobs make: nobody else is on the server, before and after."""

WRAPPER = r"""
ask() {
  MYSQL_PWD=$CDC_WINDOW_MYSQL_PASSWORD mysql --no-defaults -h127.0.0.1 -P"$CDC_WINDOW_MYSQL_PORT" \
    -u"$CDC_WINDOW_MYSQL_USER" -NBe "$1"
}
others="SELECT COUNT(*) FROM information_schema.PROCESSLIST
  WHERE ID != CONNECTION_ID() AND USER NOT IN ('event_scheduler', 'system user')"
[ "$(ask "$others")" = 0 ] || { echo "not alone before"; exit 1; }
ask "DO SLEEP(${CLIENT_SECONDS:-2})" || exit 2
give_up=$((SECONDS + 5))
until [ "$(ask "$others")" = 0 ]; do
  [ $SECONDS -lt $give_up ] || { echo "not alone after"; exit 1; }
  sleep 0.1
done
"""
