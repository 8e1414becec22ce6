"""The rules that users write: primitives, their calls, their tangents and the audits of them."""
