"""The facts in a JSON schema, each field under its path, so that the names of its classes are free to change."""

from functools import reduce
from operator import getitem

from tests.promises.facts import shown

_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "pattern"),
)


def taken(subject, schema, root=None, *, defaults=True):
    """Of what a program sends. `root` is the document that its references point into."""
    for path, form in _places(subject, schema, root or schema):
        kinds = list(map(shown, _values(form))) or _types(form)
        facts = [f"takes {each}" for each in kinds] + [f"needs {name}" for name in form.get("required", ())]
        facts += [f"limit {keyword} {shown(form[keyword])}" for keyword in _LIMITS if keyword in form]
        if defaults and form.get("default") not in (None, [], {}) and "properties" not in form:
            facts.append(f"default {shown(form['default'])}")
        yield path, facts


def given(subject, schema, root=None):
    """Of what a program is sent."""
    for path, form in _places(subject, schema, root or schema):
        yield path, [f"can be {each}" for each in _types(form)] + [f"gives {shown(each)}" for each in _values(form)]
        yield from ((f"{path}.{name}", ["always there"]) for name in form.get("required", ()))


def _places(path, schema, root, within=()):
    """Each path with each form that its value may have. Where several are objects, each has a path of its own."""
    forms = list(_forms(schema, root))
    objects = [form for form in forms if "properties" in form]
    for form in forms:
        here = f"{path}({_tag(form)})" if len(objects) > 1 and form in objects else path
        yield here, form
        if form.get("properties") in within:  # it holds more of its own kind
            continue
        inner = {f".{name}": each for name, each in form.get("properties", {}).items()}
        inner |= {f"[{place}]": each for place, each in enumerate(form.get("prefixItems", ()))}
        inner |= {"[]": form.get("items"), ".*": form.get("additionalProperties")}
        for step, each in inner.items():
            if isinstance(each, dict):
                yield from _places(
                    here + step, each, root, (*within, form["properties"]) if form in objects else within
                )


def _forms(schema, root):
    beside = {"default": schema["default"]} if "default" in schema else {}
    if "$ref" in schema:
        yield from _forms(reduce(getitem, schema["$ref"].split("/")[1:], root) | beside, root)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for each in choices:
            yield from _forms(each | beside, root)
    else:
        yield schema


def _tag(form):
    return next((each["const"] for each in form["properties"].values() if "const" in each), form.get("title"))


def _values(form):
    return [form["const"]] if "const" in form else form.get("enum", [])


def _types(form):
    kind = form.get("type", "anything")
    return [kind] if isinstance(kind, str) else kind
