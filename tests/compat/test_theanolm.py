"""What scripts/language_model.py cannot compare with TheanoLM, as it depends on random draws."""


def test_training_with_noise_validates_resumes_and_follows_numpys_seed(script, tmp_path):
    (tmp_path / "text").write_text("a b c\nb c\na c b\nc c\n" * 3)
    (tmp_path / "layers").write_text(
        "input type=word name=w\nlayer type=projection name=p input=w size=3\n"
        "layer type=softmax name=o input=p\n"
    )
    run = script("""
        import h5py, numpy, theano
        from theanolm import *
        from theanolm.backend import LogUniformDistribution, TextFileType
        from theanolm.parsing import LinearBatchIterator
        from theanolm.training import NCECost, Trainer, create_optimizer
        from theanolm.vocabulary import compute_word_counts

        def train(path, epochs):
            numpy.random.seed(1)
            text = TextFileType("r")("text")
            vocabulary = Vocabulary.from_word_counts(compute_word_counts([text]))
            options = dict(batch_size=4, sequence_length=9, validation_frequency=1, patience=-1,
                           stopping_criterion="epoch-count", max_epochs=epochs, method="adagrad",
                           learning_rate=0.3, weights=[1], max_gradient_norm=5, num_noise_samples=2)
            trainer = Trainer(options, vocabulary, [text], [])
            architecture = Architecture.from_description(open("layers"))
            network = Network(architecture, vocabulary, trainer.class_prior_probs)
            network.set_sampling("unigram", 0.5, "batch")
            with h5py.File(path, "a") as state:
                state.require_group("my notes")
                optimizer = create_optimizer(options, network, NCECost(network))
                trainer.initialize(network, state, optimizer)
                trainer.set_logging(1)
                held_out = LinearBatchIterator(text, vocabulary)
                trainer.set_validation(held_out, TextScorer(network), 1)
                trainer.train()
                assert "my notes" in state
            return trainer

        first, resumed, whole = train("a.h5", 1), train("a.h5", 3), train("b.h5", 3)
        assert resumed.candidate_cost() == whole.candidate_cost() < first.candidate_cost()
        network = Network.from_file("a.h5")
        held_out = LinearBatchIterator(open("text"), network.vocabulary)
        found = TextScorer(network).compute_perplexity(held_out)
        assert numpy.isclose(found, whole.candidate_cost())
        print(resumed.num_validations(), resumed.epoch_number, network.params.dtype)

        network.set_sampling("uniform", 0, None)
        cost, count = NCECost(network).get_tensor()
        print(network.num_noise_samples in theano.gof.graph.inputs([cost]))
        noise = LogUniformDistribution(theano.sandbox.rng_mrg.MRG_RandomStreams(1), 3)
        shares = numpy.bincount(noise.sample(50, 40).eval().ravel()) / 2000
        print(numpy.allclose(shares, noise.probs([0, 1, 2]).eval(), atol=0.04))
    """)
    assert run.stdout == "3 4 float64\nTrue\nTrue\n", run.stderr


def test_a_network_of_the_callers_own_scores_and_samples(script):
    run = script("""
        import numpy as np, theano.tensor as T
        from theanolm import TextSampler, TextScorer, Vocabulary
        from theanolm.commands.score import _merge_subwords
        from theanolm.vocabulary.wordclass import WordClass

        class Bigrams:
            vocabulary = Vocabulary(["a", "b"])  # then <s>, </s> and <unk>
            table = T.constant(np.eye(5)[[1, 3, 0, 2, 2]] * 0.5 + 0.1)
            input_word_ids, input_class_ids, target_class_ids, mask = T.lmatrices(4)
            is_training = T.bscalar()
            recurrent_state_input = recurrent_state_output = recurrent_state_size = []

            def output_probs(self):
                return self.table[self.input_word_ids]

            def target_probs(self):
                return self.table[self.input_word_ids, self.target_class_ids]

        found = TextScorer(Bigrams(), use_shortlist=False).score_line("a a b")
        assert np.isclose(found, np.log(0.6 * 0.1 * 0.6 * 0.6))
        assert TextSampler(Bigrams(), temperature=0).generate(4) == [["<s>", "a", "b", "</s>"]]

        merged = _merge_subwords(["<s>", "a+", "+b", "c"], [1, 2, None], "prefix-affix")
        assert merged == ([["<s>"], ["a+", "+b"], ["c"]], [3, None])
        expected = WordClass(0, 0, 1)
        expected.add(1, 3)
        expected.normalize_probs()
        assert Vocabulary.from_word_counts({"a": 1, "b": 3}, 1)._word_classes[0] == expected
    """)
    assert (run.returncode, run.stderr) == (0, "")
