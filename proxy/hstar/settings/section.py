"""What every group of settings has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict


def listed(value: Any) -> Any:
    """Lists may be written with commas, as flags and variables have to. A repeated flag gives a tuple."""
    value = ",".join(value) if isinstance(value, tuple) else value
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def off_for_false(value: Any) -> Any:
    """YAML has several spellings of `off`."""
    return "off" if str(value).lower() in ("false", "no", "off") else value


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )
