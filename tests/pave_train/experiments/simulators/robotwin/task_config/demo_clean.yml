embodiment: [arms]
clear_cache_freq: 5
domain_randomization: {random_background: false, clean_background_rate: 1}
