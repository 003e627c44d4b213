# hstar's settings under docker-compose.yml. hstar.example.yaml lists them all.

# A placeholder, so that the cost dashboard has something to show. Put in what your machine costs.
price_per_hour: 1.00
currency: USD
