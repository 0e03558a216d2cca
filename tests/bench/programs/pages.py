"""A steady service, until it is killed: a web server that answers from SQLite, and its client."""

import http.client
import http.server
import itertools
import json
import sqlite3
import threading
import zlib

ROWS = 5000


class Pages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        rows = database.execute("SELECT * FROM items WHERE price > ? ORDER BY name LIMIT 50",
                                [int(self.path[1:])]).fetchall()
        body = zlib.compress(json.dumps(rows).encode())
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("CREATE TABLE items(name, price)")
database.executemany("INSERT INTO items VALUES(?, ?)",
                     [(f"item {number * 7919 % ROWS}", number) for number in range(ROWS)])
server = http.server.HTTPServer(("127.0.0.1", 0), Pages)
threading.Thread(target=server.serve_forever).start()
client = http.client.HTTPConnection("127.0.0.1", server.server_port)
for price in itertools.cycle(range(0, ROWS, 37)):
    client.request("GET", f"/{price}")
    json.loads(zlib.decompress(client.getresponse().read()))
