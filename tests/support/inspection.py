"""A conversation in which ctxfold makes each kind of change."""

import json

from support.conversation import Conversation, numbered, source_file

HOSTILE = '</script><script>document.title="run"</script><!--<img src=x onerror=alert(1)>[/bold]{{7*7}}\x1b[2J'


def busy_conversation(compressor, dialect="chat", words="Never change the public API."):
    compressor.memory.add("Refunds in the shop are rounded half to even.", pinned=True)
    talk = Conversation(compressor, dialect, thinking=True).user(f"Tidy the shop. {words}")
    orders = [{"id": number, "state": "open", "note": words} for number in range(12)]
    talk.call("open_orders", {}, json.dumps(orders, indent=2))
    for _ in range(2):
        talk.read("shop/cart.py", numbered(source_file("cart")))
    talk.explore(3).use("ctx_compress", {"notes": "The cart is fine."})
    talk.use("ctx_search", {"query": "cart_step_3"})
    talk.reply("The cart is fine. Shall I go on?").user("Yes.").explore(6, "store").send()
    return talk
