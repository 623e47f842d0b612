"""A toy language pair, translated word by word, and tiny translation models trained on it."""

import io
import json
from pathlib import Path
from random import Random

import sentencepiece
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    MarianConfig,
    MarianMTModel,
    MarianTokenizer,
    T5Config,
    T5ForConditionalGeneration,
)

PROMPT = "toy: "
# Four translations share each first letter, so the source is needed to complete one.
WORD_TRANSLATIONS = {
    "cat": "balumi", "dog": "bekora", "bird": "binado", "fish": "bosuke",
    "red": "dalino", "blue": "demuka", "old": "dirosa", "new": "dokemi",
    "runs": "kalebo", "sleeps": "kenuri", "sings": "kimado", "eats": "korune",
}  # fmt: skip


def sample_sentence_pair(random):
    words = random.sample(list(WORD_TRANSLATIONS), random.randint(2, 4))
    return " ".join(words) + ".", " ".join(WORD_TRANSLATIONS[word] for word in words) + "."


def write_corpus(path_prefix, pair_count, seed):
    random = Random(seed)
    sides = zip(*(sample_sentence_pair(random) for _ in range(pair_count)), strict=True)
    for language_code, lines in zip(("en", "zz"), sides, strict=True):
        Path(f"{path_prefix}.{language_code}").write_text("\n".join(lines) + "\n")


def write_benchmark(path):
    """Write 120 samples: a first word with no context, or a last word after only the first."""
    random, lines = Random(5), []
    while len(lines) < 120:
        source, target = sample_sentence_pair(random)
        first, *_, last = words = target[:-1].split()
        if len({word[0] for word in words}) == len(words):  # distinct initials: one correct answer
            for context_type, left, word in (("zero_context", "", first), ("prefix", first, last)):
                sample = {"src": source, "context_type": context_type, "left_context": left}
                lines.append(json.dumps(sample | {"typed_seq": word[0], "target": word}))
    path.write_text("\n".join(lines))


SUPERTAGS = {"b": "n", "d": "n/n", "k": "s\\np", ".": "."}


def write_treebanks(directory):
    """`chunker.txt` groups source words in pairs; `supertagger.txt` tags by first letter."""
    random, trees, rows = Random(0), [], []
    for source, target in (sample_sentence_pair(random) for _ in range(200)):
        leaves = [f"(W {word})" for word in source[:-1].split()]
        pairs = (f"(XP {' '.join(leaves[i : i + 2])})" for i in range(0, len(leaves), 2))
        trees.append(f"(S {' '.join(pairs)} (STOP .))")
        rows += [*(f"{word}\t{SUPERTAGS[word[0]]}" for word in [*target[:-1].split(), "."]), ""]
    (directory / "chunker.txt").write_text("\n".join(trees))
    (directory / "supertagger.txt").write_text("\n".join(rows))


def train_sentencepiece(lines, vocabulary_size, max_token_length=5, **special_tokens):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=proto, vocab_size=vocabulary_size,
        hard_vocab_limit=False, max_sentencepiece_length=max_token_length, character_coverage=1.0,
        minloglevel=2, **special_tokens,
    )  # fmt: skip
    return proto.getvalue(), sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())


def train_model(model, sample_example, pad_id, step_count, learning_rate):
    """`sample_example` returns the token ids of one source and its target."""
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=step_count)
    for _ in range(step_count):
        examples = (map(torch.tensor, sample_example()) for _ in range(24))
        sources, targets = zip(*examples, strict=True)
        inputs, labels = pad_sequence(sources, True, pad_id), pad_sequence(targets, True, -100)
        optimizer.zero_grad()
        model(inputs, attention_mask=inputs != pad_id, labels=labels).loss.backward()
        optimizer.step()
        schedule.step()


def make_backbone(directory, hidden_size=64, layer_count=2, step_count=500):
    """Train a tiny en-zz T5, and save it to `directory` in the Hugging Face layout."""
    random = Random(0)
    torch.manual_seed(0)
    lines = [PROMPT + " ".join(sample_sentence_pair(random)) for _ in range(500)]
    proto, processor = train_sentencepiece(lines, 70, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    config = T5Config(
        vocab_size=len(processor), d_model=hidden_size, d_kv=16, d_ff=2 * hidden_size,
        num_layers=layer_count, num_heads=hidden_size // 16, dropout_rate=0.0,
        decoder_start_token_id=0,
    )  # fmt: skip
    config.task_specific_params = {"translation_en_to_zz": {"prefix": PROMPT}}
    model = T5ForConditionalGeneration(config)

    def sample_example():
        source, target = sample_sentence_pair(random)
        return [[*processor.encode(text), 1] for text in (PROMPT + source, target)]

    train_model(model, sample_example, 0, step_count, 6e-3)
    model.save_pretrained(directory)
    (directory / "spiece.model").write_bytes(proto)


CHINESE_TRANSLATIONS = {
    "cat": "小花猫", "dog": "小黄狗", "bird": "小麻雀", "fish": "小金鱼",
    "red": "大红色", "blue": "大蓝色", "old": "大古老", "new": "大崭新",
    "runs": "在奔跑", "sleeps": "在睡觉", "sings": "在唱歌", "eats": "GPS",
}  # fmt: skip


def translate_to_chinese(source):
    return "".join(CHINESE_TRANSLATIONS[word] for word in source[:-1].split()) + "。"


def make_marian(directory, *, step_count, **options):
    """Train a tiny Marian model from English into toy Italian and toy Chinese."""
    random = Random(0)
    pairs = [sample_sentence_pair(random) for _ in range(500)]
    examples = [("ita", source, target) for source, target in pairs]
    examples += [("cmn_Hans", source, translate_to_chinese(source)) for source, _ in pairs]
    words = [word for word in CHINESE_TRANSLATIONS.values() if not word.isascii()]
    return train_marian(directory, examples, step_count, whole_words=words, **options)


def train_marian(
    directory, examples, step_count, *, separate_vocabularies=False, tied=True, whole_words=(), vocabulary_size=100
):  # fmt: skip
    """Train on (target code, source, target) `examples`. Return the saved model and its tokenizer.

    As in OPUS-MT, it has two SentencePiece models, token ids that differ from SentencePiece's, and
    a token for each target language.
    """
    random = Random(0)
    torch.manual_seed(0)
    codes, sources, targets = zip(*examples, strict=True)
    directory.mkdir()
    tokens = {}
    for side, lines, special_tokens in (
        ("source", sources, {}),
        ("target", targets, {"user_defined_symbols": list(whole_words)}),
    ):
        proto, processor = train_sentencepiece(lines, vocabulary_size, **special_tokens)
        (directory / f"{side}.spm").write_bytes(proto)
        tokens[side] = [processor.id_to_piece(index) for index in range(3, len(processor))]
    tokens["source"] += [f">>{code}<<" for code in {*codes, "cmn_Hant"}]
    if not separate_vocabularies:
        tokens["source"] = tokens["target"] = list({*tokens["source"], *tokens["target"]})
    vocabulary_sizes = {}
    for side, file_name in (("source", "vocab.json"), ("target", "target_vocab.json")):
        vocabulary = ["</s>", "<unk>", "<pad>", *sorted(tokens[side], reverse=True)]
        token_ids = {token: token_id for token_id, token in enumerate(vocabulary)}
        (directory / file_name).write_text(json.dumps(token_ids))
        vocabulary_sizes[side] = len(vocabulary)
    metadata = {
        "source_lang": "eng",
        "target_lang": "mul",
        "separate_vocabs": separate_vocabularies,
    }
    (directory / "tokenizer_config.json").write_text(json.dumps(metadata))
    config = MarianConfig(
        vocab_size=vocabulary_sizes["source"], decoder_vocab_size=vocabulary_sizes["target"], d_model=64,
        encoder_layers=2, decoder_layers=2, encoder_ffn_dim=128, decoder_ffn_dim=128,
        encoder_attention_heads=4, decoder_attention_heads=4, activation_function="swish",
        scale_embedding=True, share_encoder_decoder_embeddings=not separate_vocabularies, dropout=0.0,
        pad_token_id=2, decoder_start_token_id=2, init_std=0.1, tie_word_embeddings=tied,
    )  # fmt: skip
    model, tokenizer = MarianMTModel(config), MarianTokenizer.from_pretrained(directory)
    model.final_logits_bias.normal_(std=0.3)

    encoded_examples = [
        (tokenizer(f">>{code}<<{source}").input_ids, tokenizer(text_target=target).input_ids)
        for code, source, target in examples
    ]
    train_model(model, lambda: random.choice(encoded_examples), 2, step_count, 5e-3)
    config.save_pretrained(directory)
    torch.save(model.state_dict(), directory / "pytorch_model.bin")
    return model.eval(), tokenizer
