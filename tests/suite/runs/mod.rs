mod rulings;
