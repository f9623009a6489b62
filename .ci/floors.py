"""Print pip constraints that hold each declared dependency at its lowest version."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = (line for lines in project["optional-dependencies"].values() for line in lines)
for line in [*project["dependencies"], *extras]:
    name, floor = re.findall(r"^([\w-]+)(?:\[.*\])?>=([\d.]+)", line)[0]
    print(f"{name}=={floor}")
