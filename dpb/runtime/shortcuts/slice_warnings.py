"""The warnings that dbt gives only because it sees a slice. They would send a reader after no fault."""

import re
from collections.abc import Callable

OF_SLICE = re.compile(r"Configuration paths exist in your dbt_project|selection criterion 'result:pass'")
ITS_DETAILS = re.compile(r"There are \d+ unused configuration paths|- ")


def without_slice_warnings(on_line: Callable[[str], object]) -> Callable[[str], None]:
    is_in_warning = False

    def pass_on(line: str) -> None:
        nonlocal is_in_warning
        is_in_warning = bool(OF_SLICE.search(line) or (is_in_warning and ITS_DETAILS.match(line)))
        if not is_in_warning:
            on_line(line)

    return pass_on
