def mirror(s, c):
    return {"p": 2e5 - s["p"]}, {"u": 8 - c["u"]}
