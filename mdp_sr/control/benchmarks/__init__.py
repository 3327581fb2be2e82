"""The six benchmarks of Maes, Fonteneau, Wehenkel and Ernst (2012), written as any other task is.

Integration is by explicit Euler steps, whose size is part of each definition. The kernels loop over
episodes inside the loop over substeps, so that the compiler can use vector instructions.

A rough step takes substeps of length H, with the rates taken at a point (H - h)/2 ahead. To second order
that equals H/h Euler steps of the defining length h.
"""

from mdp_sr.control.benchmarks.acrobot import Acrobot
from mdp_sr.control.benchmarks.bicycle import Bicycle
from mdp_sr.control.benchmarks.car import CarOnTheHill
from mdp_sr.control.benchmarks.hiv import Hiv
from mdp_sr.control.benchmarks.left_or_right import LeftOrRight
from mdp_sr.control.benchmarks.linear_point import LinearPoint

BENCHMARKS = {task.name: task for task in (LinearPoint, LeftOrRight, CarOnTheHill, Acrobot, Bicycle, Hiv)}
