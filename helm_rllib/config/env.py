"""The `env` section."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from helm_rllib.config.fields import AnyMapping, Positive, Section, Text
from helm_rllib.config.plug_ins import is_plug_in, plug_in_name
from helm_rllib.config.values import Count, as_written, parse_number


def _rising_pair(value: Any) -> Any:
    if value is None:
        return None
    if not isinstance(value, list | tuple) or len(value) != 2 or parse_number(value[0]) >= parse_number(value[1]):
        raise ValueError("it must be [low, high], with low below high")
    return [parse_number(number) for number in value]


def _by_name(value: Any) -> Any:
    """From Python, a class or a function may stand for its name."""
    return plug_in_name(f"{value.__module__}:{value.__qualname__}") if hasattr(value, "__qualname__") else value


def _wrapper_name(value: Any) -> str:
    if not is_plug_in(value := _by_name(value)):
        raise ValueError("a wrapper is named by its module and class, as gymnasium.wrappers:FrameStackObservation")
    return plug_in_name(value)


def _listed(value: Any) -> Any:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _names(value: Any) -> Any:
    """The entries of a Tuple go by their numbers."""
    return [str(each) if type(each) is int else each for each in _listed(value)]


def _inputs(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    if not (names := _names(value)) or not all(isinstance(name, str) for name in names):
        raise ValueError("it must be `all`, or a list of at least one entry of the observation")
    return names


Arguments = Annotated[AnyMapping, AfterValidator(as_written)]


class WrapperSettings(Section):
    id: Annotated[str, BeforeValidator(_wrapper_name)]
    kwargs: Arguments = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_enough(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | cls) else {"id": data}


class EnvSettings(Section):
    id: Annotated[Text, BeforeValidator(_by_name)]
    """A gymnasium id, `my_module:MyEnv-v0`, or a class or a function that makes the env, as `my_module:MyEnv`."""
    kwargs: Arguments = Field(default_factory=dict)
    """Passed to the env's constructor [as written](your-env.md#arguments)."""
    wrappers: Annotated[list[WrapperSettings], BeforeValidator(_listed)] = Field(default_factory=list)
    """[Wrappers](your-env.md#wrappers), the innermost first: each is `my_module:MyWrapper`, or
    `{id: ..., kwargs: ...}`."""
    reset_options: Arguments = Field(default_factory=dict)
    """Passed as `options` to every reset."""
    inputs: Annotated[Literal["all"] | list[str] | None, BeforeValidator(_inputs)] = None
    """The [entries](your-env.md#observations) of a Dict or a Tuple that the agent sees, or `all`. If unset, the
    image and any goal, or all entries if there is no image."""
    action_repeat: Annotated[Positive, Field(le=1000)] = 1
    """Rewards are summed over the repeat. Stock MiniWorld tasks draw only its last frame."""
    max_episode_steps: Positive | None = None
    """A time limit in agent steps, on top of the env's own."""
    success_key: Text | None = None
    """The entry of an episode's last `info` that says whether it succeeded. If unset, `is_success` or `success`."""
    has_success: bool | None = None
    """Whether there is a [success rate](your-env.md#success). If unset, the episodes decide."""
    metrics: Annotated[list[Text], BeforeValidator(_names)] = Field(default_factory=list)
    """Entries of an episode's last `info` to [average and log](your-env.md#the-envs-own-metrics): numbers, or dicts of
    numbers."""
    return_range: Annotated[list[float] | None, BeforeValidator(_rising_pair)] = None
    """`[low, high]`. It adds `normalised_return` = (return - low) / (high - low), unclipped."""
    noisy_tv_action: Annotated[Count, Field(ge=0)] | None = None
    """The action that shows [static](exploration.md#the-noisy-tv)."""

    @property
    def code(self) -> list[str]:
        """The names that may need a module of the user's."""
        return [self.id, *(wrapper.id for wrapper in self.wrappers)]
