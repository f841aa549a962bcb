"""The algorithms by name: their categories, libraries and adapters."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    category: str
    """The study's, or `ours`."""
    library: str
    """As pip names it."""
    adapter: str
    """A function under `pipeline.ratings`."""
    argument: str = ""

    @property
    def searches(self) -> bool:
        """Whether it has a time budget."""
        return self.category in ("AutoML", "AutoRecSys", "ours")


_SURPRISE = {
    "svd": "SVD",
    "svdpp": "SVDpp",
    "nmf": "NMF",
    "slope_one": "SlopeOne",
    "co_clustering": "CoClustering",
    "baseline_only": "BaselineOnly",
    "normal_predictor": "NormalPredictor",
    "knn_basic": "KNNBasic",
    "knn_baseline": "KNNBaseline",
    "knn_with_means": "KNNWithMeans",
    "knn_with_zscore": "KNNWithZScore",
}
_LENSKIT = {
    "bias": "basic.BiasScorer",
    "item_item": "knn.ItemKNNScorer",
    "user_user": "knn.UserKNNScorer",
    "biased_mf": "als.BiasedMFScorer",
    "funk_svd": "funksvd.FunkSVDScorer",
    "biased_svd": "sklearn.svd.BiasedSVDScorer",
    "hpf": "hpf.HPFScorer",
    "flexmf_explicit": "flexmf.FlexMFExplicitScorer",
    "flexmf_implicit": "flexmf.FlexMFImplicitScorer",
}
_SKLEARN = {
    "linear_regression": "linear_model.LinearRegression",
    "ridge": "linear_model.Ridge",
    "sgd": "linear_model.SGDRegressor",
    "elastic_net": "linear_model.ElasticNet",
    "lasso_lars": "linear_model.LassoLars",
    "orthogonal_matching_pursuit": "linear_model.OrthogonalMatchingPursuit",
    "ard": "linear_model.ARDRegression",
    "bayesian_ridge": "linear_model.BayesianRidge",
    "lars": "linear_model.Lars",
    "lasso": "linear_model.Lasso",
    "huber": "linear_model.HuberRegressor",
    "theil_sen": "linear_model.TheilSenRegressor",
    "poisson": "linear_model.PoissonRegressor",
    "gamma": "linear_model.GammaRegressor",
    "tweedie": "linear_model.TweedieRegressor",
    "ransac": "linear_model.RANSACRegressor",
    "random_forest": "ensemble.RandomForestRegressor",
    "ada_boost": "ensemble.AdaBoostRegressor",
    "bagging": "ensemble.BaggingRegressor",
    "extra_trees": "ensemble.ExtraTreesRegressor",
    "gradient_boosting": "ensemble.GradientBoostingRegressor",
    "svr": "svm.SVR",
    "k_neighbors": "neighbors.KNeighborsRegressor",
    "mlp": "neural_network.MLPRegressor",
    "kernel_ridge": "kernel_ridge.KernelRidge",
    "decision_tree": "tree.DecisionTreeRegressor",
}
_AUTOML = {
    "flaml": "flaml",
    "h2o": "h2o",
    "autogluon": "autogluon.tabular",
    "tpot": "tpot",
    "gama": "gama",
    "auto_sklearn": "auto-sklearn",
    "auto_pytorch": "autoPyTorch",
}
_RECOMMENDERS = "worker.recommenders"
_LEARNERS = "worker.learners"

ALGORITHMS = {
    "mean": Algorithm("baseline", "numpy", f"{_RECOMMENDERS}.mean"),
    "auto": Algorithm("ours", "lightgbm", "stack.auto.predict"),
    **{
        f"surprise_{name}": Algorithm("RecSys", "scikit-surprise", f"{_RECOMMENDERS}.surprise", x)
        for name, x in _SURPRISE.items()
    },
    **{
        f"lenskit_{name}": Algorithm("RecSys", "lenskit", f"{_RECOMMENDERS}.lenskit", x)
        for name, x in _LENSKIT.items()
    },
    "spotlight": Algorithm("RecSys", "spotlight", f"{_RECOMMENDERS}.spotlight"),
    "autorec": Algorithm("RecSys", "autorec", f"{_RECOMMENDERS}.autorec"),
    **{
        f"sklearn_{name}": Algorithm("ML", "scikit-learn", f"{_LEARNERS}.regressor", f"sklearn.{x}")
        for name, x in _SKLEARN.items()
    },
    "xgboost": Algorithm("ML", "xgboost", f"{_LEARNERS}.regressor", "xgboost.XGBRegressor"),
    "ktrain": Algorithm("ML", "ktrain", f"{_LEARNERS}.ktrain"),
    **{name: Algorithm("AutoML", x, f"{_LEARNERS}.{name}") for name, x in _AUTOML.items()},
    "auto_surprise": Algorithm("AutoRecSys", "auto-surprise", f"{_RECOMMENDERS}.auto_surprise"),
}

GROUPS = {
    "all": list(ALGORITHMS),
    **{
        group: [name for name in ALGORITHMS if name.startswith(f"{group}_")]
        for group in ("surprise", "lenskit", "sklearn")
    },
}
