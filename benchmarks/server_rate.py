"""How close a run on a server comes to the rate that `concurrency` allows.

A stand-in for vLLM answers each question after a delay from a log-normal distribution, as the
lengths of answers vary. The ideal time is the sum of the delays over `concurrency`. It is set
against the time from the first question to the last answer, which leaves out sway's start.
`best` is what a client with no cost of its own would reach with the questions in the same order:
it is below 100% because slots fall idle at the very end.
"""

import argparse
import heapq
import json
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

import sway

MIN_SHARE = 0.9
SPREAD = 0.7
"""Of the delays' logarithm. One answer in a hundred then takes five times the median."""


class StandIn(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delays: list[float]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delays, self.moments = delays, list[float]()

    def reply(self, path: str, body: Any) -> Any:
        if path == "/v1/models":
            return {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 4096}]}
        if path == "/tokenize":
            return {"tokens": list(str(body.get("messages") or body["prompt"]).encode())}
        if path == "/detokenize":
            return {"prompt": bytes(body["tokens"]).decode()}
        number = body["messages"][0]["content"]
        self.moments.append(time.perf_counter())
        time.sleep(self.delays[int(number)])
        self.moments.append(time.perf_counter())
        return {"choices": [{"message": {"content": number}, "finish_reason": "stop"}]}


class Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = json.dumps(self.server.reply(self.path, sent and json.loads(sent))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        pass


def best_time(delays: list[float], slots: int) -> float:
    free = [0.0] * slots
    for delay in delays:
        heapq.heapreplace(free, free[0] + delay)
    return max(free)


def main(items: int, concurrency: int, median: float) -> int:
    delays = (median * np.random.default_rng(0).lognormal(0, SPREAD, items)).tolist()
    rows = [
        {"prompt": [{"role": "user", "content": str(n)}], "references": [str(n)]}
        for n in range(items)
    ]
    with StandIn(delays) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ft = {"kind": "openai", "url": f"http://127.0.0.1:{server.server_port}/v1"}
        suite = {
            "models": {"ft": ft | {"concurrency": concurrency}},
            "suite": [{"name": "right", "kind": "task_accuracy", "target": rows}],
        }
        (file := Path(folder, "suite.yaml")).write_text(json.dumps(suite))
        result = sway.run(file, cache=False)["right"]
        server.shutdown()
    if result.raw != 1:
        sys.exit(result.message)
    ideal, taken = sum(delays) / concurrency, max(server.moments) - min(server.moments)
    print(
        f"{items} answers, {concurrency} at a time: {taken:.1f} s, {ideal / taken:.1%} of the "
        f"ideal rate (best: {ideal / best_time(delays, concurrency):.1%})"
    )
    return 0 if ideal / taken >= MIN_SHARE else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--median", type=float, default=2, help="seconds that an answer takes")
    sys.exit(main(**vars(parser.parse_args())))
