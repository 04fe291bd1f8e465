"""Words for how speech sounds, each at a point in valence, arousal and dominance. All of it is model-labelled."""

from ..emotions import COORDINATES

# Phrases are divided by "|", and complete "The speaker is ...".
MANNERS = {
    COORDINATES["angry"]: "angry|enraged|livid|irate|mad|raging|outraged|incensed|hostile|aggressive|fuming"
    "|yelling|shouting at someone|screaming with fury|losing their temper|in a heated argument|full of wrath|seething"
    "|threatening|barking orders|ranting|exploding with anger|picking a fight|hopping mad|loud and harsh|fierce"
    "|telling someone off|ticked off|violent and menacing|blowing up at a colleague|belligerent"
    "|at the end of their patience|out for revenge|slamming a door|spitting venom|raising their voice|seeing red"
    "|demanding the manager|ready to hit someone",
    COORDINATES["frustrated"]: "frustrated|annoyed|irritated|exasperated|fed up|impatient|cross|snappy|grumpy"
    "|complaining|resentful|indignant|scolding|short-tempered|curt and sharp|stern|bitter|arguing|testy|displeased",
    COORDINATES["disgusted"]: "disgusted|repulsed|sickened|grossed out|nauseated|appalled|full of loathing"
    "|recoiling from something foul|put off by a bad smell|showing distaste|about to gag|full of revulsion|repelled"
    "|saying yuck|wrinkling their nose|tasting something rotten|finding it vile|queasy at the sight|showing aversion"
    "|finding mould on their food|stepping in filth|going eww|turning their stomach",
    COORDINATES["contemptuous"]: "contemptuous|scornful|disdainful|mocking|dismissive|condescending|snide"
    "|sarcastic|looking down on someone|disapproving|cold and cutting|haughty|spiteful|derisive|cynical",
    COORDINATES["fearful"]: "afraid|fearful|scared|frightened|trembling with fear|alarmed|petrified|spooked"
    "|full of dread|in danger|horrified|shaking|cowering|quivering|intimidated|fearing for their life|threatened"
    "|seeing a ghost|being chased"
    "|hearing an intruder|living a nightmare|hiding from an attacker|gripped by fright",
    (0.15, 0.9, 0.12): "frantic|hysterical|screaming in terror|desperate|freaking out"
    "|in an emergency|breathless with panic|pleading for mercy|in great distress|out of their mind with fright",
    (0.27, 0.62, 0.22): "anxious|nervous|worried|uneasy|on edge|apprehensive|jittery|stressed|shaky|fretting|rattled"
    "|flustered|concerned|insecure|wary|under pressure",
    (0.35, 0.5, 0.45): "tense but controlled|holding something back|guarded|strained yet steady|serious|suspicious"
    "|forcing themselves to stay composed|grave|doubtful|hiding their nerves|stiff|puzzled",
    COORDINATES["sad"]: "sad|unhappy|sorrowful|gloomy|depressed|miserable|downcast|dejected|melancholy|hopeless|glum"
    "|feeling low|lonely|mournful|disappointed|beaten and resigned|despondent|feeling blue|heavy-hearted|regretful"
    "|sharing bad news|at a funeral|giving up|sombre|discouraged|forlorn|ashamed"
    "|missing someone who is gone|left by a partner|full of sadness|having lost all hope",
    (0.14, 0.4, 0.14): "crying|sobbing|weeping|tearful|devastated|choked up|whimpering|hurt"
    "|close to tears|in despair|in anguish|mourning a loss|upset and wounded|breaking down",
    COORDINATES["bored"]: "bored|uninterested|indifferent|listless|apathetic|droning on|tired|weary|sleepy|yawning"
    "|exhausted|sluggish|dull and lifeless|unenthusiastic|worn out|half asleep",
    COORDINATES["neutral"]: "neutral|unemotional|flat|plain|ordinary|even-toned|detached"
    "|reading aloud|stating facts|showing no emotion|expressionless|monotone|normal|reading the news|deadpan|objective"
    "|making an announcement|neither happy nor sad|robotic|without any feeling|professional|impassive",
    COORDINATES["calm"]: "calm|relaxed|peaceful|serene|tranquil|soothing|at ease|gentle|soft-spoken|mellow|laid-back"
    "|unhurried|composed|placid|leading a meditation|telling a bedtime story|hushed and easy|untroubled|restful"
    "|not worried at all|chilled out|patient|reassuring|quiet and content",
    (0.74, 0.42, 0.56): "warm|friendly|kind|affectionate|tender|grateful|satisfied|relieved|pleasant|welcoming|hopeful"
    "|polite and cordial|loving|confident and easy",
    COORDINATES["happy"]: "happy|joyful|cheerful|glad|smiling|laughing|pleased|merry|upbeat|amused|playful"
    "|beaming|bright and sunny|having fun|sharing good news|jolly|chirpy|giggling|proud|optimistic"
    "|light-hearted|in high spirits|enjoying themselves|full of joy|bubbly|gleeful"
    "|meeting an old friend|having a wonderful day|telling a joke|wishing someone a happy birthday",
    COORDINATES["excited"]: "excited|thrilled|ecstatic|elated|overjoyed|enthusiastic|celebrating|cheering|jubilant"
    "|euphoric|eager|winning a prize|pumped up|exuberant|triumphant",
    COORDINATES["surprised"]: "surprised|astonished|amazed|startled|stunned|shocked|taken aback|in disbelief|astounded"
    "|caught off guard|gasping in wonder|incredulous|saying wow|hearing something unexpected|in awe|flabbergasted"
    "|unable to believe it|curious and wide-eyed|blown away|dumbfounded"
    "|asking if it can be true|not expecting that at all|saying no way|full of surprise|doing a double take"
    "|learning of a sudden twist|left open-mouthed|exclaiming in amazement",
}

# Seven even steps from 0.05 to 0.95.
VALENCE_STEPS = (
    "extremely negative|deeply unpleasant|utterly bleak|thoroughly dark",
    "negative|unpleasant|clearly sour|dark",
    "slightly negative|a little unpleasant|faintly sour|somewhat dark",
    "neither positive nor negative|impartial|balanced|neither pleasant nor unpleasant",
    "slightly positive|mildly pleasant|faintly sunny|somewhat agreeable",
    "positive|pleasant|clearly sunny|agreeable",
    "extremely positive|wonderfully pleasant|utterly radiant|thoroughly blissful",
)
AROUSAL_STEPS = (
    "almost no energy|a very quiet, slow delivery|barely any life|the faintest effort",
    "low energy|a quiet delivery|little life|a subdued pace",
    "fairly low energy|a restrained delivery|modest intensity|an easy pace",
    "medium energy|an average delivery|moderate intensity|a regular pace",
    "fairly high energy|an animated delivery|some intensity|a brisk pace",
    "high energy|a loud delivery|strong intensity|a rapid pace",
    "extremely high energy|a very loud, fast delivery|explosive intensity|a frenzied pace",
)

FRAMES = (
    *("The speaker is {}.", "someone who is {}", "a person {}", "The talker comes across as {}."),
    *("sounds {}", "a voice that is {}", "He is {}.", "In this recording somebody seems {}."),
    *("she sounds {}", "{} speech", "a caller who is {}", "You can hear that they are {}."),
    *("really {}", "talking while {}", "{} tone of voice", "The delivery suggests a person who is {}."),
)
GRADED_FRAMES = (
    *("The mood is {}, with {}.", "a tone that is {} and has {}", "{} speech with {}"),
    "It comes across as {}, spoken with {}.",
)
