"""Runs every benchmark, or those named, each in a process of its own."""

import os
import subprocess
import sys

SPEED = (
    "kernel_speed",
    "hybrid_speed",
    "feed_speed",
    "host_speed",
    "worker_speed",
    "command_speed",
    "api_speed",
    "host_views",
    "worker_memory",
)
QUALITY = ("clustering_quality", "clustering_battery", "hybrid_quality", "flow_clusters", "detection")


def main():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "densewatch", "compile"], check=True)
    failed = []
    for name in sys.argv[1:] or SPEED + QUALITY:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=one_thread).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
