"""Support tickets and replies, for any environment that has a support desk.

`draw_case` draws facts and writes a ticket from them, and `label` applies the support policy to the facts. A reply is
typed fields and an optional note. `render` makes the customer's message from them, and `field_faults` and
`note_faults` check them.
"""
