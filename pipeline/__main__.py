import sys

from pipeline.kernels.clocks import limit_spinning
from pipeline.project.warm import hand_over

limit_spinning()
hand_over(sys.argv[1:])

from pipeline.cli import main  # noqa: E402  (A stage that was handed over needs none of it.)

main()
