"""Copiers through PyMySQL, each to a table of its name: `seed`, or `BATCHES COPIER...`."""

import os
import sys
from contextlib import suppress

import pymysql

COPIERS = ("sound", "offset_first", "offset_after", "blind_retry")


def connect(server):
    given = {
        it: os.environ[f"LABDECK_{server}_{it}".upper()] for it in ("host", "user", "password")
    }
    port = int(os.environ[f"LABDECK_{server}_PORT".upper()])
    return pymysql.connect(**given, port=port, ssl_disabled=True)


def run(connection, statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchall()


def seed():
    source, state = connect("source"), connect("state")
    run(source, "CREATE DATABASE shop")
    run(source, "CREATE TABLE shop.orders (id INT PRIMARY KEY, note TEXT)")
    for number in range(1, 13):
        run(source, "INSERT INTO shop.orders VALUES (%s, %s)", number, f"n'{number}; COMMIT")
    source.commit()
    run(state, "CREATE DATABASE sink")
    for name in COPIERS:
        run(state, f"CREATE TABLE sink.{name} (id INT, note TEXT)")
        run(state, f"CREATE TABLE sink.{name}_at AS SELECT 0 AS id")


def copy(name, size):
    source, state = connect("source"), connect("state")

    def write():
        for row in rows:
            run(state, f"INSERT INTO sink.{name} VALUES (%s, %s)", *row)

    def save():
        run(state, f"UPDATE sink.{name}_at SET id = %s", rows[-1][0])

    transactions = {"offset_first": [[save], [write]], "offset_after": [[write], [save]]}
    ((at,),) = run(state, f"SELECT id FROM sink.{name}_at FOR UPDATE")
    while rows := run(
        source, "SELECT * FROM shop.orders WHERE id > %s ORDER BY id LIMIT %s", at, size
    ):
        for parts in transactions.get(name, [[write, save]]):
            while True:
                with suppress(*[pymysql.OperationalError] * (name == "blind_retry")):
                    for part in parts:
                        part()
                    state.commit()
                    break
                state = connect("state")
        at = rows[-1][0]


if sys.argv[1] == "seed":
    seed()
for copier in sys.argv[2:]:
    copy(copier, 12 // int(sys.argv[1]))
