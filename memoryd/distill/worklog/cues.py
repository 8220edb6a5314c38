"""Words that hint at what a sentence is. Without any, a sentence is still ranked by its place."""

import re


def _words(pattern: str, unspaced: str = "(?!)") -> re.Pattern[str]:
    """Cues are matched against lower-cased text. Chinese has no word boundaries to anchor on."""
    return re.compile(rf"\b(?:{pattern})\b|{unspaced}")


DECISION = _words(
    r"decided|^decision(?=:)|chose|opted|settled on"
    r"|(?:go|going|went|stick) with|(?:i|we)(?:'ve)? switched"
    r"|(?:i|we)(?:'ll| will| should) (?:use|keep|switch)|let's use|i recommend"
    r"|(?:the|cleanest|simplest|best) (?:fix|solution) is to"
    r"|(?:best|better|right|simplest|cleaner|cleanest) (?:approach|option|way) (?:is|here)"
    r"|entschieden|entscheidung|wir (?:nehmen|verwenden|nutzen)|ich (?:nehme|verwende|nutze)",
    "决定|选择|改用|采用",
)
# The choice is said to have been made, and not just proposed.
SETTLED = _words(r"decided|decision|chose|opted|settled on|went with|entschieden", "决定")
CONTRAST = _words(r"instead|rather than|no longer|statt|anstatt|stattdessen", "而不是")
REASON = _words(
    r"because|since|so that|due to|caused?|causes|causing|which means|that's why|to avoid"
    r"|otherwise|weil|da|damit|deshalb|wegen|denn",
    "因为|由于|所以|导致|以免",
)
DIAGNOSIS = _words(
    r"(?:issue|problem|bug|error|reason|cause|culprit)(?: here)? (?:is|was)|root cause|turns out"
    r"|the (?:real |actual )?(?:issue|problem)|ursache|das problem|liegt an",
    "原因|问题在于|问题是",
)
TROUBLE = _words(
    r"but|however|actually|only|never|not|\w+n't|cannot|missing|wrong|fail\w*|broke\w*|errors?"
    r"|still|must|requires?|expects?|aber|nicht|kein\w*|fehl\w+",
    "但|不能|没有|失败|错误|必须",
)
FIX = _words(
    r"^(?:i(?:'ve| have)? )?(?:fixed|resolved)|(?:is|are) now (?:fixed|resolved)"
    r"|(?:fix|solution) was|^(?:the )?fix(?=:)|behoben|gelöst",
    "修复了|已修复|解决了",
)
CHANGE = _words(
    r"(?:^|: |i |i've |i have |successfully |also |been )(?:added|removed|renamed|replaced|moved"
    r"|updated|changed|created|implemented|deleted|refactored|modified)"
    r"|hinzugefügt|geändert|entfernt|ersetzt",
    "添加了|修改了|删除了|已更新",
)
OPEN = _words(
    r"^todo(?=:)|^next steps?|^remaining(?: \w+)?(?=:)|still (?:needs?|fails?|failing|open|to do)"
    r"|not yet (?:\w+ed|done)|(?:haven't|have not) yet|remains? (?:open|to be)|left to do"
    r"|noch offen|nächste[rn]? schritte?|fehlt noch|steht noch aus",
    "待办|下一步|尚未|还需要|仍然失败",
)
# The agent announces its next action, which the calls that follow record better.
ANNOUNCEMENT = re.compile(
    r"(?:(?:now|first|next|then|so|and|but|ok(?:ay)?|finally|also|actually|wait),? ){0,2}"
    r"(?:let me|let's|i'll|i will|i need to|we need to|i should|i'm going to|lass mich|ich werde"
    r"|(?<=now )(?:i|we) can(?! (?:see|tell)))"
    r" (?:(?:also|now|first|just|quickly|try to|start by|then|actually) ){0,2}"
    r"|(?:现在)?(?:让我|我来)"
    r"|(?:now|first|next),? "
    r"(?=(?:add|update|create|fix|write|run|check|remove|wire|test|build|commit)\b)",
    re.IGNORECASE,
)
LOOKING = re.compile(
    r"(?:check|look|see|read|examin|verif|test|run|search|find|explor|investigat|review|analy[sz]"
    r"|understand|help|know|confirm|inspect|debug|think|take a|continue|proceed|start|mark|wait"
    r"|summar|double|(?:do|provide) a (?:final|quick)|re-?(?:read|run|check)|discover"
    r"|commit\b|push\b|compile\b"
    r"|try (?:again|a different|running)|update (?:the|my) todo)|.{0,3}[看查]",
    re.IGNORECASE,
)
# Praise, apology and offers of more help say nothing about the work.
COURTESY = re.compile(
    r"(?:you(?:'re| are) (?:\w+ )?(?:right|correct)|(?:good|great|excellent) \w+[!.,]"
    r"|i apologi[sz]e|sorry|would you like|do you want|want me to|should i|shall i|feel free"
    r"|is there anything|(?:that|this)(?:'s| is) an? (?:\w+ )?(?:good|great|excellent|fair) \w+[!.]"
    r"|that's (?:it|the \w+)[.!]$|now i can see (?:how|what|why|the \w+ clearly)"
    r"|(?:now )?i (?:can )?(?:see|understand|found)(?: (?:it|the \w+))?(?: now)?[.!:]$"
    r"|(?:now|next),? (?:for |on ?to )?the (?:next|last|final)\b|(?:continuing|moving on)\b"
    r"|i (?:now )?(?:understand the|have an? (?:\w+ )?(?:understanding|picture))"
    r"|now i (?:have|understand)|does (?:that|this) (?:sound|look)|before i\b)",
    re.IGNORECASE,
)
INTERJECTION = re.compile(
    r"(?:(?:perfect|great|good|excellent|ah(?: yes)?|oh|ok(?:ay)?|i see|wait|hmm|right|done|yes"
    r"|you(?:'re| are) (?:\w+ )?right)(?:,| [-–—]) |(?:now )?i (?:can )?(?:see|notice) that "
    r"|(?:now )?i (?:can see|notice) (?=(?:there|we)\b|the \S+ (?:\S+ )?(?:is|are|has|still)\b))+",
    re.IGNORECASE,
)
# A sentence that opens like this leans on the one before it.
DEPENDENT = re.compile(
    r"(?:this|that|these|those|it|they|so|but|however|instead|otherwise|which|then"
    r"|das ist|dies|deshalb|aber)\b|这|所以|但",
    re.IGNORECASE,
)
# With nothing before it, a sentence that opens like this is about nothing.
POINTING = re.compile(r"(?:it(?! seems| looks| turns)|that|they|those)\b|das ist\b", re.IGNORECASE)
# It promises what follows, and says nothing itself.
PRESENTING = re.compile(r"(?:[^,`]{1,40}, )?here(?:'s| is| are) [^`:]*[.:]$", re.IGNORECASE)
# A condition or a guess is neither a decision nor a result.
HEDGE = _words(r"^if|might|maybe|could|would|perhaps|vielleicht|könnte", "如果|可能|也许")
TRAILING_LOOK = re.compile(r"(?:,| [-–—]| so| but| and) let me (?:check|look|see|verify|read)\b.*")
