"""The default model: autoregressive over fields, trained with masks so that any can be given."""
